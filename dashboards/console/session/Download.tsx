import { useState } from "preact/hooks";
import { asFailure, type Failure, send } from "../api/http";
import type { Trust } from "../api/types";
import { shortId } from "../lib/format";
import { Copy } from "../ui/Copy";
import { Icon } from "../ui/Icon";
import { Problem } from "../ui/States";
import { Text } from "../ui/Text";
import { recheck } from "./recheck";

function save(name: string, content: Blob) {
  const anchor = document.createElement("a");
  anchor.href = URL.createObjectURL(content);
  anchor.download = name;
  anchor.click();
  setTimeout(() => URL.revokeObjectURL(anchor.href), 60_000);
}

/** The bundle, and how to check it without this server. `file` is set when a bundle is being viewed. */
export function Download({ id, trust, file }: { id: string; trust?: Trust; file?: string }) {
  const [{ busy, error }, setState] = useState<{ busy?: boolean; error?: Failure }>({});
  const name = `session-${shortId(id).replace(/[^0-9a-f]/g, "")}.zip`;
  const { command, needs } = recheck(name, trust?.checkedWith);
  const keys = trust?.keysFromHost && trust.keys;

  // A plain link cannot carry the login's header.
  async function download() {
    setState({ busy: true });
    try {
      save(name, await (await send(`v1/sessions/${encodeURIComponent(id)}/bundle`)).blob());
      setState({});
    } catch (error) {
      setState({ error: asFailure(error) });
    }
  }
  return (
    <section class="download" aria-label="Verify it yourself">
      <h3>Verify it yourself</h3>
      <div class="line">
        <button type="button" onClick={download} disabled={busy}>
          <Icon name="download" />
          {busy ? "Downloading…" : "Download bundle"}
        </button>
        {keys && (
          <button type="button" onClick={() => save("host.pub", new Blob([`${keys.join("\n")}\n`]))}>
            Host's key
          </button>
        )}
      </div>
      {error && <Problem error={error} />}
      <div class="command">
        <code>{command}</code>
        <Copy text={command} label="Copy the command" />
      </div>
      {needs && <p class="soft small">{needs}</p>}
      <p class="soft small">
        This works offline, on any computer. Get the host's key from its operator by another way
        {keys ? " too, and compare them." : "."}
      </p>
      {file && trust?.bundleSha256 && (
        <p class="soft small">
          SHA-256 of <Text of={file} wrap />: <Text of={trust.bundleSha256} mono wrap />
        </p>
      )}
    </section>
  );
}
