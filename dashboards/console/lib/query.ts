// Loading one thing, and keeping it fresh.
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { asFailure, type Failure } from "../api/http";

export interface Query<T> {
  /** The answer to the present question. A failed refresh leaves it in place. */
  data?: T;
  /** The last answer to any question, to show while the next one loads. */
  latest?: T;
  error?: Failure;
  reload: () => void;
}

/**
 * Loads whenever the question changes, and aborts the load before. A change of version loads again
 * too, but only after a load under way, so that a slow server still gets to answer.
 */
export function useQuery<T>(question: unknown, load: (signal: AbortSignal) => Promise<T>, version?: unknown): Query<T> {
  const key = JSON.stringify(question);
  const [state, setState] = useState<{ key?: string; data?: T; latest?: T; error?: Failure }>({});
  const now = useRef({ load, version, reload: () => {} }).current;
  now.load = load;

  useLayoutEffect(() => {
    const abort = new AbortController();
    let [busy, again] = [false, false];
    now.version = version;
    now.reload = async () => {
      again = true;
      if (busy) return;
      busy = true;
      while (again && !abort.signal.aborted) {
        again = false;
        try {
          const data = await now.load(abort.signal);
          if (!abort.signal.aborted) setState({ key, data, latest: data });
        } catch (error) {
          if (abort.signal.aborted) return;
          setState((old) => ({ key, data: old.key === key ? old.data : undefined, error: asFailure(error) }));
        }
      }
      busy = false;
    };
    now.reload();
    return () => abort.abort();
  }, [key]);

  useEffect(() => {
    if (now.version !== version) now.reload();
    now.version = version;
  }, [version]);

  const reload = () => {
    setState((old) => ({ ...old, error: undefined }));
    now.reload();
  };
  return state.key === key ? { ...state, reload } : { latest: state.latest, reload };
}

/** Counts up every so many milliseconds while the page can be seen; never, given 0. */
export function useTick(interval: number): number {
  const [tick, setTick] = useState(0);
  useEffect(() => {
    if (!interval) return;
    const timer = setInterval(() => document.hidden || setTick((old) => old + 1), interval);
    return () => clearInterval(timer);
  }, [interval]);
  return tick;
}
