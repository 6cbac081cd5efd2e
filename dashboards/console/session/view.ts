// What every part of a session's page shares.
import type { Overview, RowFilter, Trust } from "../api/types";
import { millis, timestamp } from "../lib/format";
import { currentRoute, href, navigate, type Params, type Route, setParams } from "../lib/route";

export interface View {
  id: string;
  tab: string;
  params: Params;
  overview: Overview;
  trust?: Trust;
  /** The first event's time. Times on the page count milliseconds from it. */
  start: number;
  length: number;
  /** The stretch that is zoomed into. */
  zoom?: [number, number];
  /** The picked process and stretch, which filter everything. */
  scope: RowFilter;
  /** The open event. */
  seq?: string;
  /** Changes when the record grows. */
  version: string;
}

const whole = (text: string | undefined) => (/^(0|[1-9]\d{0,18})$/.test(text ?? "") ? text : undefined);

export function viewOf(id: string, { path, params }: Route, overview: Overview, trust?: Trust): View {
  const start = millis(overview.card?.firstTime);
  const [from, to] = [Number(params.from), Number(params.to)];
  const zoom: View["zoom"] = from >= 0 && from < to && to < 1e12 ? [from, to] : undefined;
  return {
    id,
    tab: path[2] ?? "events",
    params,
    overview,
    trust,
    start,
    length: Math.max(1, millis(overview.card?.lastTime) - start),
    zoom,
    scope: {
      process: whole(params.process),
      since: zoom && timestamp(start + from),
      until: zoom && timestamp(start + to),
    },
    seq: whole(params.seq),
    version: overview.card?.events ?? "0",
  };
}

/** The address of this view with some changes. */
export const link = (view: View, changes: Params, tab = view.tab) =>
  href(["sessions", view.id, tab], { ...view.params, ...changes });

export const unfiltered: Params = { process: "", from: "", to: "", q: "", alerts: "", lane: "" };

export function openEvent(view: View, seq: string) {
  navigate(link(view, { seq }), Boolean(currentRoute().params.seq));
}

/** Zooms to a stretch, moved to lie within the session; all the way out if it would cover that. */
export function zoomTo({ length }: View, from: number, to: number, replace = false) {
  const width = Math.max(to - from, 1);
  // An interval leaves out its end, and the last event must stay within reach.
  const left = Math.max(0, Math.min(from, length + 0.01 - width));
  const ends = { from: left.toFixed(3), to: (left + width).toFixed(3) };
  setParams(width >= length * 0.999 ? { from: "", to: "" } : ends, replace);
}

/** Whether an event lies at or after the place where the record's proof fails. If that has no place, all do. */
export const inDoubt = ({ trust }: View, seq: string | undefined) =>
  trust?.brokenSeq ? Number(seq ?? 0) >= Number(trust.brokenSeq) : trust?.verdict === "altered";

export function showExplorer() {
  document.getElementById("explorer")?.scrollIntoView();
}
