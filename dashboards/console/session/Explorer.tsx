import { review } from "../api/client";
import type { Login } from "../api/types";
import { baseName, elapsed } from "../lib/format";
import { useQuery } from "../lib/query";
import { setParams } from "../lib/route";
import { Icon } from "../ui/Icon";
import { Text } from "../ui/Text";
import { ProcessTree } from "./ProcessTree";
import { Tabs } from "./Tabs";
import { Timeline, ZoomButtons } from "./Timeline";
import type { View } from "./view";

function Chip({ text, clear }: { text: string; clear: () => void }) {
  return (
    <button type="button" class="chip" aria-label={`Remove the filter: ${text}`} onClick={clear}>
      <Text of={text} />
      <Icon name="close" />
    </button>
  );
}

/** The timeline, the process tree and the tables, which filter one another. */
export function Explorer({ view, login }: { view: View; login: Login }) {
  const { id: sessionId, zoom } = view;
  const parent = view.scope.process;
  const { data: ancestry } = useQuery(parent, async (signal) =>
    parent ? (await review("listProcesses", { sessionId, parent, pageSize: 1 }, signal)).ancestry : undefined,
  );
  const picked = ancestry?.at(-1);
  const who = picked ? baseName(picked.program) + (picked.pid ? ` (PID ${picked.pid})` : "") : `Process ${parent}`;
  return (
    <div id="explorer" class="card explorer">
      <div class="toolbar">
        <h2>Timeline</h2>
        {parent && <Chip text={`${who} and its children`} clear={() => setParams({ process: "" })} />}
        {zoom && (
          <Chip text={`${elapsed(zoom[0])} to ${elapsed(zoom[1])}`} clear={() => setParams({ from: "", to: "" })} />
        )}
        {!parent && !zoom && <span class="soft small">Drag to zoom in. Pick a process to see only what it did.</span>}
        <span class="grow" />
        <ZoomButtons view={view} />
      </div>
      <Timeline view={view} />
      <div class="panes">
        <ProcessTree view={view} ancestry={ancestry} />
        <Tabs view={view} login={login} />
      </div>
    </div>
  );
}
