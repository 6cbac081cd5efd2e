// The stretch of time that a list covers, as the address gives it.
import { timestamp } from "./format";
import type { Params } from "./route";
import { table } from "./words";

export const periods = table({
  "1h": { label: "Last hour", hours: 1 },
  "24h": { label: "Last 24 hours", hours: 24 },
  "7d": { label: "Last 7 days", hours: 7 * 24 },
  "30d": { label: "Last 30 days", hours: 30 * 24 },
});

export function bounds({ period, since, until }: Params): { since?: string; until?: string } {
  const hours = periods.get(period ?? "")?.hours;
  return hours ? { since: timestamp(Date.now() - hours * 3600_000) } : { since, until };
}
