import type { Fact } from "../api/types";
import { capital } from "../lib/format";
import { Text } from "./Text";

/** Labelled lines. With raw, the labels are the names of fields, and stay as they are. */
export function Facts({ facts, raw }: { facts: Fact[]; raw?: boolean }) {
  return (
    <dl class={raw ? "fields" : "facts"}>
      {facts.map(({ label, text, alert }, i) => (
        <div key={i} class={alert ? "alert" : undefined}>
          <dt>
            <Text of={raw ? label : capital(label)} wrap />
          </dt>
          <dd>
            <Text of={text} mono={raw} wrap />
          </dd>
        </div>
      ))}
    </dl>
  );
}
