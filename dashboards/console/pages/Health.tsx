import { review } from "../api/client";
import type { HealthCheck } from "../api/types";
import { capital, plural } from "../lib/format";
import { useQuery, useTick } from "../lib/query";
import { useTitle } from "../lib/route";
import { table } from "../lib/words";
import { Loading, Problem } from "../ui/States";
import { Message, Text } from "../ui/Text";

const groups = table({
  log: "The host's signed log, which fixes every record as it is written.",
  witnesses: "Outside parties who countersign the log, so that its operator cannot rewrite it unseen.",
  pipeline: "Copies of the records, on their way to long-term storage and security tools.",
});

const tones = table({ ok: "good", behind: "warn", failing: "bad" });

function Group({ name, checks }: { name: string; checks: HealthCheck[] }) {
  return (
    <section class="card" aria-label={capital(name)}>
      <header class="cardhead">
        <h2>{capital(name)}</h2>
        <p class="soft">{groups.get(name)}</p>
      </header>
      <ul class="checks">
        {checks.map(({ name, state = "", message }, i) => (
          <li key={i}>
            <span class={`badge ${tones.get(state) ?? "plain"}`}>{state === "ok" ? "OK" : capital(state)}</span>
            <Text of={name} wrap />
            <span class="soft">
              <Message of={message} />
            </span>
          </li>
        ))}
      </ul>
    </section>
  );
}

export function Health() {
  useTitle("Health");
  const { data, error, reload } = useQuery("", (signal) => review("getHealth", {}, signal), useTick(10_000));
  const checks = data?.checks ?? [];
  const unwell = checks.filter(({ state }) => state === "behind" || state === "failing").length;
  return (
    <div class="page">
      <header>
        <h1>Health</h1>
        <p class="soft">
          Whether records are being signed, witnessed and delivered. This page keeps itself up to date.
        </p>
      </header>
      {error ? <Problem error={error} retry={reload} /> : !data && <Loading what="Asking the server" />}
      {data && !error && (
        <p class={`notice ${unwell ? "warn" : "good"}`} role="status">
          {unwell
            ? `${plural(unwell, "part is", "parts are")} not keeping up. Tell whoever runs this server.`
            : "Everything that is switched on is keeping up."}
        </p>
      )}
      {[...new Set(checks.map(({ group }) => group))].map((name) => (
        <Group key={name} name={name ?? ""} checks={checks.filter(({ group }) => group === name)} />
      ))}
    </div>
  );
}
