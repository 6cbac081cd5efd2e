// biome-ignore-all lint/a11y/useSemanticElements: a table element cannot place its rows freely
// biome-ignore-all lint/a11y/useFocusableInteractive: the grid has the focus, and names its active row
// biome-ignore-all lint/a11y/useKeyWithClickEvents: the grid takes the keys
import type { ComponentChildren } from "preact";
import { useEffect, useLayoutEffect, useState } from "preact/hooks";
import type { RowFilter } from "../api/types";
import { elapsed, plural } from "../lib/format";
import { useQuery } from "../lib/query";
import { useVirtual } from "../lib/virtual";
import { isLive } from "../lib/words";
import { Loading, Problem } from "../ui/States";
import type { Column } from "./columns";
import { useRows } from "./rows";
import { inDoubt, openEvent, type View } from "./view";

interface Props {
  view: View;
  label: string;
  filter: RowFilter;
  columns: Column[];
  /** Shown if the filter picks nothing. */
  children: ComponentChildren;
}

/** A table of any number of events. Give it a new key for each filter. */
export function Grid({ view, label, filter, columns, children }: Props) {
  const rows = useRows(view.id, filter, view.version);
  const total = rows.total ?? 0;
  const { scroller, height, items, reveal } = useVirtual(total);
  const [cursor, setCursor] = useState(0);
  const [follow, setFollow] = useState(false);
  useLayoutEffect(() => rows.need(items[0]?.index ?? 0, items.at(-1)?.index ?? 0));

  function moveTo(index: number) {
    const row = Math.max(0, Math.min(total - 1, index));
    setCursor(row);
    reveal(row);
  }
  const { data: found } = useQuery(view.seq, async (signal) => (view.seq ? rows.find(view.seq, signal) : undefined));
  useEffect(() => {
    if (found !== undefined && total) moveTo(found);
  }, [found, total > (found ?? 0)]);
  useEffect(() => {
    if (follow) moveTo(total);
  }, [follow, total]);

  function onKeyDown(event: KeyboardEvent) {
    const steps = { ArrowDown: 1, ArrowUp: -1, PageDown: 15, PageUp: -15, Home: -total, End: total, Enter: 0, " ": 0 };
    const step = (steps as Record<string, number | undefined>)[event.key];
    if (step === undefined) return;
    event.preventDefault();
    moveTo(cursor + step);
    const row = rows.at(cursor + step);
    const seq = row && (row.seq ?? "0");
    if (step === 0 && seq === view.seq) document.getElementById("detail")?.focus();
    else if (seq && (step === 0 || view.seq)) openEvent(view, seq);
  }

  const style = {
    "--columns": columns.map(({ width }) => width).join(" "),
    "--seq": `${Math.max(3, view.version.length) + 0.5}ch`,
    "--time": `${elapsed(view.length).length - 0.5}ch`,
  };
  return (
    <>
      {rows.error && <Problem error={rows.error} retry={rows.retry} />}
      {rows.total === undefined && !rows.error && <Loading what="Loading events" />}
      {rows.total === 0 && children}
      <div
        class="grid"
        role="grid"
        hidden={!total}
        aria-label={label}
        aria-rowcount={total + 1}
        aria-activedescendant={items.some(({ index }) => index === cursor) ? `row-${cursor}` : undefined}
        tabIndex={0}
        style={style}
        onKeyDown={onKeyDown}
      >
        <div class="head" role="row" aria-rowindex={1}>
          {columns.map(({ title }) => (
            <div key={title} role="columnheader">
              {title}
            </div>
          ))}
        </div>
        <div class="scroller" role="rowgroup" tabIndex={-1} {...scroller}>
          <div role="presentation" style={{ height: `${height}px` }}>
            {items.map(({ index, top }) => {
              const row = rows.at(index);
              const seq = row && (row.seq ?? "0");
              const doubt = row && inDoubt(view, seq);
              return (
                <div
                  key={index}
                  id={`row-${index}`}
                  class={[index === cursor && "active", row?.alert && "flagged", doubt && "doubt"]
                    .filter(Boolean)
                    .join(" ")}
                  role="row"
                  aria-rowindex={index + 2}
                  aria-selected={Boolean(row) && seq === view.seq}
                  aria-busy={!row}
                  style={{ top: `${top}px` }}
                  onClick={(event) => seq && !event.ctrlKey && !event.metaKey && openEvent(view, seq)}
                >
                  {columns.map(({ title, cell }, i) => (
                    <div key={title} role="gridcell">
                      {doubt && i === 2 && (
                        <span class="badge bad">
                          {seq === view.trust?.brokenSeq ? "Chain breaks here" : "In doubt"}
                        </span>
                      )}
                      {row ? cell(row, view) : <span class="ghost" />}
                    </div>
                  ))}
                </div>
              );
            })}
          </div>
        </div>
      </div>
      <footer class="line spread soft small" hidden={!total}>
        <span>{plural(total, "event")}</span>
        {isLive(view.overview.card?.state) ? (
          <label class="line">
            <input type="checkbox" checked={follow} onChange={() => setFollow(!follow)} /> Follow new events
          </label>
        ) : (
          <span>↑ ↓ to move, {view.seq ? "Enter to go to the details, Esc to close them" : "Enter to open"}</span>
        )}
      </footer>
    </>
  );
}
