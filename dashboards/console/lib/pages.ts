// Lists that the API gives a page at a time, by token.
import { useState } from "preact/hooks";
import { asFailure, type Failure } from "../api/http";
import { useQuery, useTick } from "./query";

interface Page<T> {
  items: T[];
  next: string;
  /** What stopped it short. */
  failure?: Failure;
}

type Load<T> = (token: string, signal: AbortSignal) => Promise<Page<T>>;

export type Pages<T> = ReturnType<typeof usePages<T>>;

// A page may be short or empty and still have a next one, so read on until there is enough to show.
async function gather<T>(load: Load<T>, token: string, signal: AbortSignal): Promise<Page<T>> {
  const page: Page<T> = { items: [], next: token };
  for (let calls = 0; calls < 20; calls++) {
    try {
      const { items, next } = await load(page.next, signal);
      page.items.push(...items);
      page.next = next;
    } catch (error) {
      const failure = asFailure(error);
      if (!failure.pageToken && !page.items.length) throw failure;
      return { items: page.items, next: failure.pageToken || page.next, failure };
    }
    if (!page.next || page.items.length >= 25) break;
  }
  return page;
}

/** Until more is asked for, the first page is loaded again every `refresh` milliseconds. */
export function usePages<T>(question: unknown, load: Load<T>, refresh = 0) {
  const key = JSON.stringify(question);
  const start = { key, items: [] as T[], token: "" };
  const [kept, keep] = useState(start);
  if (kept.key !== key) keep(start);
  const before = kept.key === key ? kept : start;
  const tick = useTick(before.token ? 0 : refresh);
  const { data, error, reload } = useQuery([key, before.token], (signal) => gather(load, before.token, signal), tick);
  const items = [...before.items, ...(data?.items ?? [])];
  return {
    items,
    error,
    reload,
    skipped: data?.failure,
    loading: !data && !error,
    more: data?.next ? () => keep({ key, items, token: data.next }) : undefined,
  };
}
