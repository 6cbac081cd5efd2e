import type { ComponentChildren } from "preact";
import type { Trust } from "../api/types";
import { capital, count, dateTime, num, plural } from "../lib/format";
import type { Query } from "../lib/query";
import { isLive, table } from "../lib/words";
import { verdictLook } from "../ui/Badges";
import { Facts } from "../ui/Facts";
import { Icon } from "../ui/Icon";
import { Loading, Problem } from "../ui/States";
import { Text } from "../ui/Text";
import { Download } from "./Download";
import { has } from "./story";
import { TallyList } from "./TallyList";
import type { View } from "./view";

const meanings = table({
  intact: "No event was added, changed or removed after the host signed it.",
  incomplete: "What was checked is as the host signed it, but it is not the whole story.",
  altered: "This is not the record that the host signed.",
  unchecked: "Its signatures were not checked, so it could say anything.",
});

function Lines({ lines = [] }: { lines?: (string | undefined)[] }) {
  return (
    <ul class="reasons">
      {lines.filter(Boolean).map((line, i) => (
        <li key={i}>
          <Text of={capital(line)} wrap />
        </li>
      ))}
    </ul>
  );
}

function Ground({ label, children }: { label: string; children: ComponentChildren }) {
  return (
    <div>
      <dt>{label}</dt>
      <dd>{children}</dd>
    </div>
  );
}

function Judgement({ trust, live }: { trust: Trust; live: boolean }) {
  const { tone, icon } = verdictLook(trust.verdict);
  const missing = [trust.erased && "erased", trust.withheld && "withheld"].filter(Boolean).join(" or ");
  return (
    <div class={`judgement ${tone}`}>
      <strong class="line">
        <Icon name={icon} />
        {capital(trust.verdict)}
      </strong>
      <p>{meanings.get(trust.verdict ?? "")}</p>
      {missing && <p>The details of some events are {missing}.</p>}
      <Lines lines={[[trust.where, trust.why].filter(Boolean).join(": "), ...(trust.incomplete ?? [])]} />
      {live && <p>The session has not ended. Its newest events wait for the next check.</p>}
      {trust.keysFromHost && (
        <p class="small">This is the server's own check, with its own keys. For proof, verify the bundle yourself.</p>
      )}
    </div>
  );
}

function Proof({ trust }: { trust: Trust }) {
  const { vouchers = [], erased, withheld } = trust;
  // A check that stopped at a fault, or never ran, has counted nothing.
  if (trust.verdict !== "intact" && trust.verdict !== "incomplete") return null;
  return (
    <>
      <Ground label="Signer">
        <Text of={trust.signer ?? "Not signed yet"} wrap />
      </Ground>
      <Ground label="Witnesses">
        {vouchers.map(({ name, key, time }, i) => (
          <p key={i} title={key}>
            <Text of={name} wrap /> <span class="soft">{`${key ? "" : "timestamp, "}${dateTime(time)}`}</span>
          </p>
        ))}
        {!vouchers.length && "None, only the host"}
      </Ground>
      {trust.existedBy && <Ground label="Existed by">{dateTime(trust.existedBy)} UTC</Ground>}
      <Ground label="Checked">
        {plural(trust.events, "event")} <span class="soft">at {dateTime(trust.checkTime).slice(11)} UTC</span>
      </Ground>
      <Ground label="Erased">{num(erased) ? `Details of ${plural(erased, "event")}` : "Nothing"}</Ground>
      <Ground label="Withheld">{num(withheld) ? `Details of ${plural(withheld, "event")}` : "Nothing"}</Ground>
    </>
  );
}

function Holes({ view }: { view: View }) {
  const { gaps, findings, absent } = view.overview;
  return (
    <>
      <Ground label="Gaps">{has(gaps) ? <TallyList view={view} tally={gaps} look="whole" /> : "None recorded"}</Ground>
      <Ground label="Findings">
        {has(findings) ? <TallyList view={view} tally={findings} look="whole" /> : "None recorded"}
      </Ground>
      {has(absent) && (
        <Ground label="No detail">
          <TallyList view={view} tally={absent} look="whole" />
        </Ground>
      )}
    </>
  );
}

function Coverage({ view }: { view: View }) {
  const { coverage, card } = view.overview;
  const none = isLive(card?.state) ? "The host states this when the session closes." : "This copy has no statement.";
  return (
    <section aria-label="Coverage">
      <h3>Coverage</h3>
      {coverage ? <Facts facts={coverage} /> : <p class="soft">{none}</p>}
    </section>
  );
}

export function TrustPanel({ id, trust, view, file }: { id: string; trust: Query<Trust>; view?: View; file?: string }) {
  const { data, error, reload } = trust;
  return (
    <aside id="trust" class="card trust" aria-label="Trust" tabIndex={-1}>
      <section>
        <h2>Can this record be trusted?</h2>
        {error && <Problem error={error} retry={reload} />}
        {data ? (
          <Judgement trust={data} live={!file && isLive(view?.overview.card?.state)} />
        ) : (
          !error && <Loading what="Checking every event and signature" />
        )}
      </section>
      <section>
        <dl class="facts">
          {data && <Proof trust={data} />}
          {view && <Holes view={view} />}
        </dl>
        {data?.notChecked && (
          <details>
            <summary>What the verdict leaves open ({count(data.notChecked.length)})</summary>
            <Lines lines={data.notChecked} />
          </details>
        )}
      </section>
      {view && <Coverage view={view} />}
      <Download id={id} trust={data} file={file} />
    </aside>
  );
}
