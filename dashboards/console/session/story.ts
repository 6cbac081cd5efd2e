// A session in a few plain sentences.
import type { Overview, Tally } from "../api/types";
import { count, duration, num, plural } from "../lib/format";
import { isLive } from "../lib/words";

export const has = (tally?: Tally) => Boolean(tally?.items?.length || tally?.more);

/** How many events a tally stands for. */
export const eventsIn = (tally?: Tally) =>
  (tally?.items ?? []).reduce((sum, item) => sum + Math.max(1, num(item.count)), num(tally?.more));

const isCut = (tally?: Tally) => tally?.more || tally?.items?.some(({ text }) => text === "[other destinations]");

/** A tally less the events that lack their details, of which nobody can say how many things they are about. */
const named = (tally?: Tally): Tally => ({ ...tally, items: tally?.items?.filter(({ absent }) => !absent) });

const hasAbsent = (tally?: Tally) => Boolean(tally?.items?.some(({ absent }) => absent));

/** How many different things a tally has, which is only known while none are left out. */
export function size(tally?: Tally, known = named(tally).items?.length): string {
  if (!known && hasAbsent(tally)) return "unknown";
  return `${count(known)}${isCut(tally) || hasAbsent(tally) ? "+" : ""}`;
}

/** How many files a tally has: an item may stand for all those of a folder. */
export const files = (tally?: Tally) => size({ items: tally?.items }, eventsIn(named(tally)));

/** Whether things may have happened that an overview cannot show. */
export const isPartial = ({ absent, gaps, card }: Overview) => has(absent) || has(gaps) || Boolean(card?.damage);

function some(tally: Tally | undefined, one: string, known = named(tally).items?.length): string {
  if (!has(tally)) return `no ${one}s`;
  if (!known) return `an unknown number of ${one}s`;
  return `${isCut(tally) || hasAbsent(tally) ? "at least " : ""}${plural(known, one)}`;
}

const list = new Intl.ListFormat("en-GB");

export function story(overview: Overview, length: number): string {
  const { card, programs, changes, contacted, packages, secrets } = overview;
  const deeds = [
    `ran ${some(programs, "program")}`,
    `changed ${has(changes) && !hasAbsent(changes) ? plural(eventsIn(changes), "file") : some(changes, "file", eventsIn(named(changes)))}`,
    has(packages) && `fetched ${some(packages, "package")}`,
    has(secrets) && "was given secrets",
    `contacted ${some(contacted, "destination")}`,
  ].filter((deed) => deed !== false);
  const caveat = isPartial(overview) ? ", as far as this copy of the record shows" : "";
  return `In ${duration(length)}${isLive(card?.state) ? " so far" : ""} it ${list.format(deeds)}${caveat}.`;
}

/** What an auditor should look at, or "". */
export function concerns({ card, alerts, refused, limits, gaps, absent }: Overview): string {
  const points = [
    has(gaps) && `the record has ${plural(eventsIn(gaps), "gap")}`,
    has(absent) && `the details of ${plural(eventsIn(absent), "event")} are missing`,
    num(card?.findings) && `the host made ${plural(card?.findings, "finding")} against it`,
    has(alerts) && `${plural(eventsIn(alerts), "event needs", "events need")} attention`,
    has(refused) && `${plural(eventsIn(refused), "action was", "actions were")} refused`,
    has(limits) && `it ran into ${some(limits, "limit")}`,
  ].filter((point) => typeof point === "string");
  return points.length ? `${list.format(points)}.` : "";
}
