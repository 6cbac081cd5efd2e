import { useState } from "preact/hooks";
import type { Tally } from "../api/types";
import { count, num, plural } from "../lib/format";
import { Text } from "../ui/Text";
import { AlertMark } from "../ui/What";
import { link, type View } from "./view";

/** An item is cut to a line, given up to three, or only named. */
export type Look = "cut" | "whole" | "names";

/** The first few of a tally's items, each a link to its event. */
export function TallyList({
  view,
  tally,
  few = 3,
  look = "cut",
}: {
  view: View;
  tally?: Tally;
  few?: number;
  look?: Look;
}) {
  const [all, setAll] = useState(false);
  const items = tally?.items ?? [];
  const hidden = Math.max(0, items.length - few);
  const ordered = all ? items : items.toSorted((a, b) => Number(b.alert ?? 0) - Number(a.alert ?? 0)).slice(0, few);
  if (!items.length && !tally?.more) return null;
  return (
    <ul class={`tally ${look}`}>
      {ordered.map((item, i) => (
        <li key={i}>
          <a href={link(view, { seq: item.seq ?? "0" })}>
            <span class="line">
              {item.alert && <AlertMark />}
              <Text of={item.text} title={item.note} mono />
              {num(item.count) > 1 && <span class="soft small">×{count(item.count)}</span>}
            </span>
            {item.note && look !== "names" && (
              <span class="line soft small">
                <Text of={item.note} />
              </span>
            )}
          </a>
        </li>
      ))}
      {(all || !hidden) && tally?.more && <li class="soft small">and {plural(tally.more, "more event")}</li>}
      {hidden > 0 && (
        <li>
          <button type="button" class="link small" aria-expanded={all} onClick={() => setAll(!all)}>
            {all ? "Show fewer" : `Show ${count(hidden)}${tally?.more ? "+" : ""} more`}
          </button>
        </li>
      )}
    </ul>
  );
}
