// The process tree, loaded a level and a page at a time.
import { useEffect, useRef, useState } from "preact/hooks";
import { review } from "../api/client";
import type { Process } from "../api/types";
import { num } from "../lib/format";
import { useQuery } from "../lib/query";
import type { View } from "./view";

const pageSize = 100;
const root = "0";

interface Level {
  processes: Process[];
  total: number;
  /** The record's version when it was read. */
  version: string;
}

/** A process, or else the place of those of its parent's children that are not loaded. */
export interface Line {
  key: string;
  parent: string;
  depth: number;
  position: number;
  siblings: number;
  process?: Process;
  open?: boolean;
  /** It has alerts that no line beneath it shows. */
  flagged?: boolean;
}

export function useProcesses({ id: sessionId, version }: View, ancestry: Process[] = []) {
  // For each parent that the user has opened or closed, how many children to show.
  const [wanted, setWanted] = useState<Record<string, number>>({});
  const levels = useRef(new Map<string, Level>()).current;
  // Small branches and those with alerts start open, up to this many.
  const opened = useRef({ ids: new Set([root]), most: 24 }).current;
  const want = (id: string) => wanted[id] ?? (opened.ids.has(id) ? pageSize : 0);
  const [, render] = useState({});

  async function load(parent: string, signal: AbortSignal): Promise<Process[]> {
    const old = levels.get(parent);
    const level = old?.version === version ? old : { processes: [], total: Infinity, version };
    while (level.processes.length < Math.min(level.total, want(parent))) {
      const offset = String(level.processes.length);
      const { processes = [], total } = await review("listProcesses", { sessionId, parent, offset, pageSize }, signal);
      level.processes.push(...processes);
      level.total = processes.length ? num(total) : level.processes.length;
    }
    levels.set(parent, level);
    for (const { id = "", children, alerts } of level.processes) {
      if (children && (alerts || level.total <= 3) && opened.ids.size < opened.most) opened.ids.add(id);
    }
    render({});
    return children(parent);
  }

  /** Those loaded, and the picked process's ancestor if it lies beyond them. */
  function children(parent: string): Process[] {
    const loaded = levels.get(parent)?.processes ?? [];
    const pinned = ancestry.find((node) => (node.parent ?? root) === parent);
    return pinned && !loaded.some(({ id }) => id === pinned.id) ? [...loaded, pinned] : loaded;
  }

  const query = useQuery(
    wanted,
    async (signal) => {
      const parents = new Set([root]);
      for (const parent of parents) {
        for (const { id = "" } of await load(parent, signal)) if (want(id)) parents.add(id);
      }
    },
    version,
  );

  useEffect(() => {
    const closed = ancestry.slice(0, -1).filter(({ id = "" }) => !want(id));
    if (closed.length) setWanted({ ...wanted, ...Object.fromEntries(closed.map(({ id }) => [id, pageSize])) });
  }, [ancestry.at(-1)?.id]);

  function lines(parent: string, depth: number): Line[] {
    const level = levels.get(parent);
    if (!level) return [];
    const place = { parent, depth, siblings: level.total };
    const shown = children(parent).flatMap((process, i): Line[] => {
      const key = process.id ?? "";
      const open = process.children ? want(key) > 0 : undefined;
      const beneath = open ? children(key).reduce((sum, child) => sum + num(child.alerts), 0) : 0;
      const flagged = num(process.alerts) > beneath;
      return [{ ...place, key, position: i + 1, process, open, flagged }, ...(open ? lines(key, depth + 1) : [])];
    });
    const position = level.processes.length + 1;
    return position > level.total ? shown : [...shown, { ...place, key: `more-${parent}`, position }];
  }

  return {
    lines: levels.has(root) ? lines(root, 1) : undefined,
    error: query.error,
    reload: query.reload,
    toggle: (id: string) => setWanted({ ...wanted, [id]: want(id) ? 0 : pageSize }),
    more: (id: string) => setWanted({ ...wanted, [id]: (levels.get(id)?.processes.length ?? 0) + pageSize }),
  };
}
