// biome-ignore-all lint/a11y/useFocusableInteractive: the tree has the focus, and names its active item
// biome-ignore-all lint/a11y/useKeyWithClickEvents: the tree takes the keys
import { useEffect, useRef, useState } from "preact/hooks";
import type { Process } from "../api/types";
import { baseName, count, plural } from "../lib/format";
import { setParams } from "../lib/route";
import { Icon } from "../ui/Icon";
import { Empty, Loading, Problem } from "../ui/States";
import { AlertMark } from "../ui/What";
import { type Line, useProcesses } from "./processes";
import type { View } from "./view";

function Label({ process, flagged }: { process: Process; flagged?: boolean }) {
  const { program, commandLine, execed, pid, exit, events, parent } = process;
  const name = baseName(program) || "unknown";
  const about = [commandLine, program, pid && `PID ${pid}`, exit, `${plural(events, "event")}, with its children's`];
  return (
    <span class="line grow" title={about.filter(Boolean).join("\n")}>
      <span class="text mono name">{name}</span>
      <span class="text soft small grow">{execed ? commandLine?.replace(/^\S+ ?/, "") : parent && "(fork)"}</span>
      {flagged && <AlertMark />}
      <span class="soft small">{pid}</span>
    </span>
  );
}

export function ProcessTree({ view, ancestry }: { view: View; ancestry?: Process[] }) {
  const { lines, error, reload, toggle, more } = useProcesses(view, ancestry);
  const picked = view.scope.process;
  const [cursor, setCursor] = useState(picked);
  const tree = useRef<HTMLDivElement>(null);
  const index = Math.max(0, lines?.findIndex(({ key }) => key === cursor) ?? 0);
  const active = lines?.[index];
  useEffect(() => {
    if (picked) setCursor(picked);
  }, [picked]);

  // Not scrollIntoView, which would move the page as well.
  useEffect(() => {
    const [box, item] = [tree.current, document.getElementById(`process-${active?.key}`)];
    if (!box || !item) return;
    box.scrollTop = Math.max(
      item.offsetTop + item.offsetHeight - box.clientHeight,
      Math.min(box.scrollTop, item.offsetTop),
    );
  }, [active?.key]);

  function choose(line: Line) {
    if (line.process) setParams({ process: line.key === picked ? "" : line.key });
    else more(line.parent);
    setCursor(line.process ? line.key : lines?.[lines.indexOf(line) - 1]?.key);
  }

  function onKeyDown(event: KeyboardEvent) {
    if (!lines || !active || event.altKey) return;
    const go = (to: number) => setCursor(lines.at(to)?.key ?? active.key);
    const action = {
      ArrowDown: () => go(index + 1),
      ArrowUp: () => go(Math.max(0, index - 1)),
      Home: () => go(0),
      End: () => go(-1),
      ArrowRight: () => (active.open === false ? toggle(active.key) : active.open && go(index + 1)),
      ArrowLeft: () => (active.open ? toggle(active.key) : active.depth > 1 && setCursor(active.parent)),
      Enter: () => choose(active),
      " ": () => choose(active),
    }[event.key];
    if (action) event.preventDefault();
    action?.();
  }

  function onClick(event: MouseEvent, line: Line) {
    if (line.open !== undefined && event.target instanceof Element && event.target.closest(".twist")) toggle(line.key);
    else choose(line);
  }

  return (
    <section class="processes" aria-label="Processes">
      <header class="line spread">
        <h2>Processes</h2>
        <span class="soft small">PID</span>
      </header>
      {error && <Problem error={error} retry={reload} />}
      {!lines && !error && <Loading what="Loading processes" />}
      {lines?.length === 0 && <Empty title="No process is recorded" />}
      {lines && active && (
        <div
          ref={tree}
          class="tree"
          role="tree"
          aria-label="Processes"
          aria-activedescendant={`process-${active.key}`}
          tabIndex={0}
          onKeyDown={onKeyDown}
        >
          {lines.map((line) => (
            <div
              key={line.key}
              id={`process-${line.key}`}
              class={line === active ? "active" : undefined}
              role="treeitem"
              aria-level={line.depth}
              aria-posinset={line.position}
              aria-setsize={line.siblings}
              aria-expanded={line.open}
              aria-selected={line.key === picked}
              style={{ paddingLeft: `${Math.min(line.depth - 1, 10) * 10 + 4}px` }}
              onClick={(event) => onClick(event, line)}
            >
              <span class="twist">{line.open !== undefined && <Icon name={line.open ? "down" : "right"} />}</span>
              {line.process ? (
                <Label process={line.process} flagged={line.flagged} />
              ) : (
                <span class="link small">Show more ({count(line.siblings - line.position + 1)} left)</span>
              )}
            </div>
          ))}
        </div>
      )}
    </section>
  );
}
