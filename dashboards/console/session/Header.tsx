import type { Card, Trust } from "../api/types";
import { capital, count, dateTime, num, plural } from "../lib/format";
import type { Query } from "../lib/query";
import { sessionHref, setParams } from "../lib/route";
import { State, Verdict } from "../ui/Badges";
import { Icon } from "../ui/Icon";
import { Text } from "../ui/Text";
import { showExplorer } from "./view";

function grounds({ verdict, brokenSeq, vouchers = [], keysFromHost, erased, withheld }: Trust, card?: Card): string {
  if (verdict === "altered") return brokenSeq ? `Breaks at event ${count(brokenSeq)}` : "Do not rely on it";
  if (verdict === "unchecked") return "Nothing is proven";
  const witnesses = vouchers.filter(({ key }) => key).length;
  return [
    keysFromHost && "Server's own check",
    witnesses ? plural(witnesses, "witness", "witnesses") : "no witness",
    erased && `${count(erased)} erased`,
    withheld && `${count(withheld)} withheld`,
    num(card?.findings) && plural(card?.findings, "finding"),
  ]
    .filter(Boolean)
    .join(" · ");
}

function showTrust() {
  setParams({ seq: "" });
  document.getElementById("trust")?.focus();
}

/** It stays at the top, so the verdict is always in view. */
export function Header({ id, card, trust }: { id: string; card?: Card; trust: Query<Trust> }) {
  return (
    <header class="sessionhead">
      <div class="grow">
        <h1 class="line">{card?.firstCommand ? <Text of={card.firstCommand} mono /> : "Session"}</h1>
        <p class="line soft small">
          {card && <State state={card.state} />}
          {card && <span>{dateTime(card.firstTime)} UTC</span>}
          <Text of={id} mono />
        </p>
      </div>
      <div role="status" aria-label="Verdict">
        <button type="button" class="quiet" title="Show the grounds for this verdict" onClick={showTrust}>
          <span class="soft">{trust.data && capital(grounds(trust.data, card))}</span>
          {trust.error ? (
            <span class="badge warn">Check failed</span>
          ) : trust.data ? (
            <Verdict verdict={trust.data.verdict} />
          ) : (
            <span class="badge plain">Checking…</span>
          )}
        </button>
      </div>
    </header>
  );
}

export function Broken({ id, trust }: { id: string; trust: Trust }) {
  return (
    <div class="notice bad" role="alert">
      <Icon name="altered" />
      <p>
        <strong>This record has been altered.</strong> Nothing on this page can be relied on.
        {trust.brokenSeq &&
          ` Its chain breaks at event ${count(trust.brokenSeq)}, and the rows from there on are marked.`}
      </p>
      {trust.brokenSeq && (
        <a class="button" href={sessionHref(id, { seq: trust.brokenSeq })} onClick={showExplorer}>
          Show the break
        </a>
      )}
    </div>
  );
}
