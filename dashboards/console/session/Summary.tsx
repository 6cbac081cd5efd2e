import type { ComponentChildren } from "preact";
import type { Tally } from "../api/types";
import { capital } from "../lib/format";
import { Facts } from "../ui/Facts";
import { Icon } from "../ui/Icon";
import { Text } from "../ui/Text";
import { concerns, has, size, story } from "./story";
import { TallyList } from "./TallyList";
import type { View } from "./view";

interface PartProps {
  view: View;
  title: string;
  tally?: Tally;
  /** What to say if there is none. Without it, an empty part is left out. */
  none?: string;
  hint?: string;
  few?: number;
}

function Part({ view, title, tally, none, hint, few }: PartProps) {
  if (!has(tally) && !none) return null;
  return (
    <section aria-label={title}>
      <h3>
        {title} {has(tally) && <span class="number">{size(tally)}</span>} {hint && <span class="hint">{hint}</span>}
      </h3>
      {has(tally) ? <TallyList view={view} tally={tally} few={few} /> : <p class="soft">{none}</p>}
    </section>
  );
}

function Question({ title, children }: { title: string; children: ComponentChildren }) {
  return (
    <div class="question">
      <h2>{title}</h2>
      {children}
    </div>
  );
}

export function Summary({ view }: { view: View }) {
  const { overview } = view;
  const { card, policy = [], facts = [] } = overview;
  const worry = concerns(overview);
  const judged = overview.changesFromDisk ? "read from the disk" : "by the sandbox's account";
  return (
    <section class="card summary" aria-label="Summary">
      <p class="story">
        {card?.startedBy && (
          <>
            Started by <Text of={card.startedBy} wrap />.{" "}
          </>
        )}
        {story(overview, view.length)} {worry && <strong>{capital(worry)}</strong>}
      </p>
      {card?.damage && (
        <div class="notice bad" role="alert">
          <Icon name="alert" />
          <p>
            <strong>The record cannot be read to its end.</strong> <Text of={capital(card.damage)} wrap />
          </p>
        </div>
      )}
      <div class="questions">
        <Question title="What it did">
          <Part view={view} title="Commands" tally={overview.commands} none="None was run." few={2} />
          <Part view={view} title="Programs" tally={overview.programs} few={2} />
          <Part view={view} title="Files changed" tally={overview.changes} none="None." hint={judged} few={2} />
        </Question>
        <Question title="What went in and out">
          <Part view={view} title="Contacted" tally={overview.contacted} none="No connection is recorded." few={2} />
          <Part view={view} title="Packages" tally={overview.packages} none="None." few={2} />
          <Part view={view} title="Secrets" tally={overview.secrets} few={2} />
          <Part view={view} title="Files taken out" tally={overview.downloads} few={2} />
        </Question>
        <Question title="What to look at">
          <Part view={view} title="Findings" tally={overview.findings} />
          <Part view={view} title="Needs attention" tally={overview.alerts} none="Nothing is flagged." />
          <Part view={view} title="Refused" tally={overview.refused} none="Nothing." />
          <Part view={view} title="Limits hit" tally={overview.limits} none="None." />
        </Question>
      </div>
      <div class="setup">
        <Facts facts={facts} />
        {policy.length > 0 && (
          <details>
            <summary>The policy in force at the start</summary>
            <pre>
              {policy.map((line, i) => (
                <Text key={i} of={line} wrap />
              ))}
            </pre>
          </details>
        )}
      </div>
    </section>
  );
}
