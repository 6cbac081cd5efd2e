import { capital } from "../lib/format";
import { outcomes, sources, table } from "../lib/words";
import { Icon, type IconName } from "./Icon";

const verdicts = table<{ tone: string; icon: IconName }>({
  intact: { tone: "good", icon: "intact" },
  incomplete: { tone: "warn", icon: "incomplete" },
  altered: { tone: "bad", icon: "altered" },
});

export const verdictLook = (verdict: string | undefined) =>
  verdicts.get(verdict ?? "") ?? { tone: "plain", icon: "shield" as const };

export function Verdict({ verdict }: { verdict: string | undefined }) {
  const { tone, icon } = verdictLook(verdict);
  return (
    <span class={`badge ${tone}`}>
      <Icon name={icon} />
      {capital(verdict)}
    </span>
  );
}

export function State({ state }: { state: string | undefined }) {
  const tone = state === "running" || state === "starting" ? "live" : state === "closed" ? "" : "warn";
  return <span class={`status ${tone}`}>{state === "open" ? "Not closed" : capital(state)}</span>;
}

export function Outcome({ outcome }: { outcome: string | undefined }) {
  const look = outcome === "denied" ? "badge bad" : outcome === "failure" ? "failed" : "soft";
  return (
    <span class={look} title={outcomes.get(outcome ?? "")}>
      {capital(outcome)}
    </span>
  );
}

export function Source({ source }: { source: string | undefined }) {
  return (
    <span class="soft" title={sources.get(source ?? "")}>
      {source}
    </span>
  );
}
