import { useMemo } from "preact/hooks";
import { bounds } from "../lib/period";
import { type Params, useTitle } from "../lib/route";
import { Period } from "../ui/Controls";
import { Empty } from "../ui/States";
import { Matches } from "./Matches";

export function Findings({ params }: { params: Params }) {
  useTitle("Findings");
  const period = useMemo(() => bounds(params), [params.period, params.since, params.until]);
  return (
    <div class="page">
      <header class="line spread">
        <div>
          <h1>Findings</h1>
          <p class="soft">
            The host checks each sandbox's account against what it saw for itself. A finding means that the account
            cannot be trusted.
          </p>
        </div>
        <Period params={params} />
      </header>
      <Matches filter={{ ...period, kinds: ["finding"] }}>
        <Empty title={period.since ? "No findings in this period" : "No findings"}>
          An unreported file or connection, or a sign of escape, would be listed here. For what policy refused, see{" "}
          <a href="#/?denials=1">sessions with denials</a>.
        </Empty>
      </Matches>
    </div>
  );
}
