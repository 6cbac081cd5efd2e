import type { Fact } from "../api/types";
import { capital } from "../lib/format";
import { Text } from "./Text";

/** Lines under their labels. With raw, the labels are the names of fields, and stay as they are. */
export function Facts({ facts, raw }: { facts: Fact[]; raw?: boolean }) {
  const groups: Fact[][] = [];
  for (const fact of facts) {
    const last = groups.at(-1);
    if (!raw && last && last[0]?.label === fact.label) last.push(fact);
    else groups.push([fact]);
  }
  return (
    <dl class={raw ? "fields" : "facts"}>
      {groups.map((group, i) => (
        <div key={i}>
          <dt>
            <Text of={raw ? group[0]?.label : capital(group[0]?.label)} wrap />
          </dt>
          <dd>
            {group.map(({ text, alert }, j) => (
              <p key={j} class={alert ? "alert" : undefined}>
                <Text of={text} mono={raw} wrap />
              </p>
            ))}
          </dd>
        </div>
      ))}
    </dl>
  );
}
