// The columns that tables of events are made of.
import type { ComponentChildren } from "preact";
import type { Row } from "../api/types";
import { baseName, elapsed, exactTime, millis } from "../lib/format";
import { Outcome, Source } from "../ui/Badges";
import { Text } from "../ui/Text";
import { What } from "../ui/What";
import { link, type View } from "./view";

export interface Column {
  title: string;
  /** A track of a CSS grid. */
  width: string;
  cell: (row: Row, view: View) => ComponentChildren;
}

export const columns = {
  seq: {
    title: "No.",
    width: "var(--seq)",
    cell: ({ seq = "0" }, view) => (
      <a class="soft" href={link(view, { seq })} tabIndex={-1} aria-label={`Event ${seq}`}>
        {seq}
      </a>
    ),
  },
  time: {
    title: "Time",
    width: "var(--time)",
    cell: ({ time }, { start }) => (
      <span class="soft" title={exactTime(time)}>
        {elapsed(millis(time) - start)}
      </span>
    ),
  },
  what: { title: "What happened", width: "minmax(200px, 1fr)", cell: (row) => <What row={row} /> },
  process: { title: "Process", width: "76px", cell: ({ program }) => <Text of={baseName(program)} /> },
  outcome: { title: "Outcome", width: "64px", cell: ({ outcome }) => <Outcome outcome={outcome} /> },
  rule: { title: "Rule", width: "minmax(100px, 0.35fr)", cell: ({ rule }) => <Text of={rule} /> },
  source: { title: "Source", width: "82px", cell: ({ source }) => <Source source={source} /> },
} satisfies Record<string, Column>;
