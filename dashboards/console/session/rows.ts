// The rows that a filter picks, of which only the pages in view are loaded.
import { useEffect, useRef, useState } from "preact/hooks";
import { review } from "../api/client";
import { asFailure, type Failure } from "../api/http";
import type { Row, RowFilter } from "../api/types";
import { num } from "../lib/format";

const pageSize = 100;
const keptPages = 30;

/** Use a new one for each filter. A record only grows, so a full page never goes stale. */
export function useRows(sessionId: string, filter: RowFilter, version: string) {
  const pages = useRef(new Map<number, { rows: Row[]; version: string }>()).current;
  const loading = useRef(new Map<number, AbortController>()).current;
  const [state, setState] = useState<{ total?: number; version?: string; error?: Failure }>({});

  async function load(page: number) {
    const abort = new AbortController();
    loading.set(page, abort);
    try {
      // Pages that the scroll bar only passes over are never asked for.
      if (pages.size) await new Promise((resume) => setTimeout(resume, 60));
      const offset = String(page * pageSize);
      const { rows = [], total } = await review("listRows", { sessionId, filter, offset, pageSize }, abort.signal);
      pages.delete(page);
      pages.set(page, { rows, version });
      for (const old of [...pages.keys()].slice(0, -keptPages)) pages.delete(old);
      setState((old) => ({ total: Math.max(old.total ?? 0, num(total)), version }));
    } catch (error) {
      if (!abort.signal.aborted) setState((old) => ({ ...old, error: asFailure(error) }));
    }
    if (loading.get(page) === abort) loading.delete(page);
  }

  /** Loads the pages of these rows, and gives up on any others. */
  function need(first: number, last: number) {
    const [from, to] = [Math.floor(first / pageSize), Math.floor(last / pageSize)];
    for (const [page, abort] of loading) {
      if (page >= from && page <= to) continue;
      abort.abort();
      loading.delete(page);
    }
    if (state.error) return;
    for (let page = from; page <= to; page++) {
      const have = pages.get(page);
      const stale = !have || (have.rows.length < pageSize && have.version !== version);
      // The total comes with any page.
      const recount = page === to && state.version !== version;
      if ((stale || recount) && !loading.has(page)) load(page);
    }
  }

  useEffect(
    () => () => {
      for (const abort of loading.values()) abort.abort();
    },
    [],
  );

  return {
    ...state,
    need,
    at: (index: number) => pages.get(Math.floor(index / pageSize))?.rows[index % pageSize],
    retry: () => setState({ ...state, error: undefined }),
    /** Where an event is among the rows, if the filter picks it. */
    async find(seq: string, signal: AbortSignal): Promise<number | undefined> {
      for (const [page, { rows }] of pages) {
        const index = rows.findIndex((row) => (row.seq ?? "0") === seq);
        if (index >= 0) return page * pageSize + index;
      }
      const { rows, offset } = await review("listRows", { sessionId, filter, fromSeq: seq, pageSize: 1 }, signal);
      return rows?.[0] && (rows[0].seq ?? "0") === seq ? num(offset) : undefined;
    },
  };
}
