import { useState } from "preact/hooks";
import { review } from "../api/client";
import { bytes, capital, num } from "../lib/format";
import { useQuery, useTick } from "../lib/query";
import { setParams } from "../lib/route";
import { isLive } from "../lib/words";
import { Choice } from "../ui/Controls";
import { Empty, Loading, Problem } from "../ui/States";
import { Text } from "../ui/Text";
import type { View } from "./view";

/** One stream of one command, a part at a time. */
function Stream({ view, command, stderr }: { view: View; command: number; stderr: boolean }) {
  const [offsets, setOffsets] = useState(["0"]);
  const request = { sessionId: view.id, command, stderr, offset: offsets.at(-1) };
  const tick = useTick(isLive(view.overview.card?.state) ? 2000 : 0);
  const { data, error, reload } = useQuery(
    request,
    (signal) => review("getOutputText", request, signal),
    tick + view.version,
  );
  if (error) return <Problem error={error} retry={reload} />;
  if (!data) return <Loading what="Loading the output" />;
  const { lines = [], nextOffset = "0", size, absent } = data;
  if (absent) return <Empty title="The output is not available">{capital(absent)}</Empty>;
  if (!num(size)) return <Empty title={`The command wrote ${stderr ? "no errors" : "no output"}`} />;
  return (
    <>
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: it scrolls */}
      <section class="output" aria-label="Stored output" tabIndex={0}>
        <pre>
          {lines.map((line, i) => (
            <Text key={i} of={line} wrap />
          ))}
        </pre>
      </section>
      <footer class="line soft small">
        <span class="grow">
          {bytes(request.offset)} to {bytes(nextOffset)} of {bytes(size)}. The record holds only the digest of this
          output.
        </span>
        <button
          type="button"
          class="link"
          disabled={offsets.length === 1}
          onClick={() => setOffsets(offsets.slice(0, -1))}
        >
          Earlier
        </button>
        <button
          type="button"
          class="link"
          disabled={num(nextOffset) >= num(size)}
          onClick={() => setOffsets([...offsets, nextOffset])}
        >
          Later
        </button>
      </footer>
    </>
  );
}

export function Output({ view }: { view: View }) {
  const { params } = view;
  const { items = [], more } = view.overview.commands ?? {};
  const command = Number(params.command) || items[0]?.command;
  if (!command) return <Empty title="No command is recorded">Each command's output would be here.</Empty>;
  const stderr = params.stream === "stderr";
  const options = {
    [command]: `Command ${command}`,
    ...Object.fromEntries(items.map(({ command, text }) => [command, `${command}: ${text}`])),
  };
  return (
    <>
      <div class="toolbar">
        <Choice label="Command" name="command" params={{ command: String(command) }} options={options} />
        {(more || items.some((item) => num(item.count) > 1)) && (
          <input
            type="number"
            aria-label="Command number"
            min={1}
            value={command}
            onChange={(event) => setParams({ command: event.currentTarget.value })}
          />
        )}
        <Choice label="Stream" name="stream" params={params} options={{ "": "Output", stderr: "Errors" }} />
      </div>
      <Stream key={`${command} ${stderr}`} view={view} command={command} stderr={stderr} />
    </>
  );
}
