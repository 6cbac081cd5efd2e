// A session in a few plain sentences.
import type { Overview, Tally } from "../api/types";
import { count, duration, num, plural } from "../lib/format";
import { isLive } from "../lib/words";

export const has = (tally?: Tally) => Boolean(tally?.items?.length || tally?.more);

/** How many events a tally stands for. */
export const eventsIn = (tally?: Tally) =>
  (tally?.items ?? []).reduce((sum, item) => sum + Math.max(1, num(item.count)), num(tally?.more));

const isCut = (tally?: Tally) => tally?.more || tally?.items?.some(({ text }) => text === "[other destinations]");

/** How many different things a tally has, which is only known while none are left out. */
export const size = (tally?: Tally) => `${count(tally?.items?.length)}${isCut(tally) ? "+" : ""}`;

/** Whether things may have happened that an overview cannot show. */
export const isPartial = ({ absent, gaps, card }: Overview) => has(absent) || has(gaps) || Boolean(card?.damage);

function some(tally: Tally | undefined, one: string, many = `${one}s`): string {
  if (!has(tally)) return `no ${many}`;
  return `${isCut(tally) ? "at least " : ""}${plural(tally?.items?.length, one, many)}`;
}

const list = new Intl.ListFormat("en-GB");

export function story(overview: Overview, length: number): string {
  const { card, programs, changes, contacted, packages, secrets } = overview;
  const deeds = [
    `ran ${some(programs, "program")}`,
    `changed ${has(changes) ? plural(eventsIn(changes), "file") : "no files"}`,
    has(packages) && `fetched ${some(packages, "package")}`,
    has(secrets) && "was given secrets",
    `contacted ${some(contacted, "destination")}`,
  ].filter((deed) => deed !== false);
  const caveat = isPartial(overview) ? ", as far as this copy of the record shows" : "";
  return `In ${duration(length)}${isLive(card?.state) ? " so far" : ""} it ${list.format(deeds)}${caveat}.`;
}

/** What an auditor should look at, or "". */
export function concerns({ card, alerts, refused, limits }: Overview): string {
  const points = [
    num(card?.findings) && `the host made ${plural(card?.findings, "finding")} against it`,
    has(alerts) && `${plural(eventsIn(alerts), "event needs", "events need")} attention`,
    has(refused) && `${plural(eventsIn(refused), "action was", "actions were")} refused`,
    has(limits) && `it ran into ${some(limits, "limit")}`,
  ].filter((point) => typeof point === "string");
  return points.length ? `${list.format(points)}.` : "";
}
