import { useMemo } from "preact/hooks";
import { review } from "../api/client";
import type { Card } from "../api/types";
import { count, dateTime, duration, millis, num, shortId } from "../lib/format";
import { usePages } from "../lib/pages";
import { bounds } from "../lib/period";
import { type Params, sessionHref, useTitle } from "../lib/route";
import { State } from "../ui/Badges";
import { Choice, Period, SearchBox, Toggle } from "../ui/Controls";
import { PagesEnd } from "../ui/PagesEnd";
import { Empty } from "../ui/States";
import { Text } from "../ui/Text";
import { Activity } from "./Activity";
import { ListVerdict } from "./ListVerdict";

const states = {
  "": "Any state",
  starting: "Starting",
  running: "Running",
  paused: "Paused",
  closed: "Closed",
  open: "Not closed",
};

function Count({ of, tone }: { of: string | undefined; tone: string }) {
  return (
    <td class="right">{num(of) ? <span class={`badge ${tone}`}>{count(of)}</span> : <span class="soft">0</span>}</td>
  );
}

function SessionRow({ card }: { card: Card }) {
  const labels = Object.entries(card.labels ?? {}).map(([name, value]) => `${name}=${value}`);
  return (
    <tr>
      <td>
        <a class="rowlink" href={sessionHref(card.sessionId)}>
          {card.firstCommand ? <Text of={card.firstCommand} mono /> : <span>No command</span>}
          <span class="line soft small">
            <span class="mono">{shortId(card.sessionId)}</span>
            <Text of={[card.startedBy, ...labels].filter(Boolean).join(" · ")} />
            {card.damage && <span class="badge bad">Damaged</span>}
          </span>
        </a>
      </td>
      <td>{dateTime(card.firstTime)}</td>
      <td class="spare">
        <Text of={card.tenant} />
      </td>
      <td>
        <Text of={card.template} />
      </td>
      <td>
        <State state={card.state} />
      </td>
      <td class="right">{duration(millis(card.lastTime) - millis(card.firstTime))}</td>
      <Count of={card.denials} tone="warn" />
      <Count of={card.findings} tone="bad" />
      <td>
        <ListVerdict key={card.state} id={card.sessionId ?? ""} />
      </td>
    </tr>
  );
}

export function Sessions({ params }: { params: Params }) {
  useTitle("Sessions");
  const period = useMemo(() => bounds(params), [params.period, params.since, params.until]);
  const filter = {
    ...period,
    query: params.q,
    state: params.state,
    withDenials: Boolean(params.denials),
    withFindings: Boolean(params.findings),
  };
  const pages = usePages(
    filter,
    async (pageToken, signal) => {
      const page = await review("listRecords", { ...filter, pageToken }, signal);
      return { items: page.records ?? [], next: page.nextPageToken ?? "" };
    },
    10_000,
  );
  return (
    <div class="page">
      <header class="line spread">
        <div>
          <h1>Sessions</h1>
          <p class="soft">Each is one sandbox from start to end, with a signed record of what it did.</p>
        </div>
        <Period params={params} />
      </header>
      <Activity period={period} />
      <section class="card" aria-label="Sessions">
        <div class="toolbar">
          <SearchBox label="Search sessions" name="q" params={params} hint="Command, caller, template, label or id" />
          <Choice label="State" name="state" params={params} options={states} />
          <Toggle label="With denials" name="denials" params={params} />
          <Toggle label="With findings" name="findings" params={params} />
        </div>
        {pages.items.length > 0 && (
          <table class="list">
            <thead>
              <tr>
                <th>Session</th>
                <th class="w-date">Started (UTC)</th>
                <th class="w-name spare">Tenant</th>
                <th class="w-name">Template</th>
                <th class="w-name">State</th>
                <th class="w-name right">Duration</th>
                <th class="w-count right">Denials</th>
                <th class="w-count right">Findings</th>
                <th class="w-verdict" title="This server's own check of each record">
                  Verdict
                </th>
              </tr>
            </thead>
            <tbody>
              {pages.items.map((card) => (
                <SessionRow key={card.sessionId} card={card} />
              ))}
            </tbody>
          </table>
        )}
        <PagesEnd pages={pages} loading="Loading sessions">
          {Object.values(filter).some(Boolean) ? (
            <Empty title="No session matches">
              <a href="#/">Clear the filters</a>, or <a href="#/search">search inside sessions</a> for a program, file
              or domain.
            </Empty>
          ) : (
            <Empty title="No sessions yet">Each sandbox that this tenant starts will appear here as it runs.</Empty>
          )}
        </PagesEnd>
      </section>
    </div>
  );
}
