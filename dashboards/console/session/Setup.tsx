import type { Overview } from "../api/types";
import { Facts } from "../ui/Facts";
import { Text } from "../ui/Text";

const leading = ["caller", "isolation", "policy"];

/** Who started a session and how it was confined. The rest of its set-up is folded away, unless it is a worry. */
export function Setup({ overview: { facts = [], policy = [] } }: { overview: Overview }) {
  const first = facts.filter(({ label = "", alert }) => alert || leading.includes(label.toLowerCase()));
  return (
    <div class="setup">
      <Facts facts={first} />
      <details>
        <summary>Template, limits, result and the whole policy</summary>
        <Facts facts={facts.filter((fact) => !first.includes(fact))} />
        {policy.length > 0 && (
          <section aria-label="Policy">
            <h3>The policy in force at the start</h3>
            <pre>
              {policy.map((line, i) => (
                <Text key={i} of={line} wrap />
              ))}
            </pre>
          </section>
        )}
      </details>
    </div>
  );
}
