import { useEffect, useRef, useState } from "preact/hooks";
import { review } from "../api/client";
import { asFailure, type Failure } from "../api/http";
import type { Trust } from "../api/types";
import { Verdict } from "../ui/Badges";

// A check reads a whole record, so only two run at a time.
const waiting: (() => Promise<void>)[] = [];
let running = 0;

async function enqueue(job: () => Promise<void>) {
  waiting.push(job);
  if (running === 2) return;
  running++;
  for (let next = waiting.shift(); next; next = waiting.shift()) await next();
  running--;
}

/** A session's verdict, asked for only while its row can be seen. */
export function ListVerdict({ id }: { id: string }) {
  const cell = useRef<HTMLDivElement>(null);
  const [{ trust, error }, setResult] = useState<{ trust?: Trust; error?: Failure }>({});

  useEffect(() => {
    let abort = new AbortController();
    async function check(signal: AbortSignal) {
      const result = await review("verifyRecord", { sessionId: id }, signal).catch((e) => ({ error: asFailure(e) }));
      if (signal.aborted) return;
      observer.disconnect();
      setResult(result);
    }
    const observer = new IntersectionObserver((entries) => {
      abort.abort();
      abort = new AbortController();
      const { signal } = abort;
      if (entries.at(-1)?.isIntersecting) enqueue(() => check(signal));
    });
    if (cell.current) observer.observe(cell.current);
    return () => {
      observer.disconnect();
      abort.abort();
    };
  }, [id]);

  return (
    <div ref={cell} title={error?.message ?? trust?.why ?? trust?.incomplete?.join("\n")}>
      {trust ? <Verdict verdict={trust.verdict} /> : <span class="soft">{error ? "Check failed" : "Checking…"}</span>}
    </div>
  );
}
