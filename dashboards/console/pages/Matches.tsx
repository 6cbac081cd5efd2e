import type { ComponentChildren } from "preact";
import { review } from "../api/client";
import type { EventFilter } from "../api/types";
import { dateTime, plural, shortId } from "../lib/format";
import { usePages } from "../lib/pages";
import { sessionHref } from "../lib/route";
import { Outcome, Source } from "../ui/Badges";
import { PagesEnd } from "../ui/PagesEnd";
import { What } from "../ui/What";

/** The events of all sessions that a filter picks, or its children if there are none. */
export function Matches({ filter, children }: { filter: EventFilter; children: ComponentChildren }) {
  const pages = usePages(filter, async (pageToken, signal) => {
    const page = await review("searchRows", { filter, pageToken }, signal);
    return { items: page.rows ?? [], next: page.nextPageToken ?? "" };
  });
  const sessions = new Set(pages.items.map((row) => row.sessionId)).size;
  return (
    <section class="card" aria-label="Results">
      {sessions > 0 && (
        <table class="list">
          <caption>
            {plural(pages.items.length, "event")} in {plural(sessions, "session")}
            {(pages.more || pages.loading || pages.error) && " so far"}, newest session first
          </caption>
          <thead>
            <tr>
              <th class="w-date">Time (UTC)</th>
              <th class="w-name">Session</th>
              <th>What happened</th>
              <th class="w-name">Outcome</th>
              <th class="w-verdict">Source</th>
            </tr>
          </thead>
          <tbody>
            {pages.items.map((row) => (
              <tr key={`${row.sessionId}/${row.seq}`}>
                <td>{dateTime(row.time)}</td>
                <td class="mono">{shortId(row.sessionId)}</td>
                <td>
                  <a class="rowlink" href={sessionHref(row.sessionId, { seq: row.seq ?? "0" })}>
                    <What row={row} />
                  </a>
                </td>
                <td>
                  <Outcome outcome={row.outcome} />
                </td>
                <td>
                  <Source source={row.source} />
                </td>
              </tr>
            ))}
          </tbody>
        </table>
      )}
      <PagesEnd pages={pages} loading="Searching the records">
        {children}
      </PagesEnd>
    </section>
  );
}
