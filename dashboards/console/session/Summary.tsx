import type { ComponentChildren } from "preact";
import type { Tally } from "../api/types";
import { capital, count } from "../lib/format";
import { Icon } from "../ui/Icon";
import { Text } from "../ui/Text";
import { Setup } from "./Setup";
import { concerns, eventsIn, files, has, isPartial, size, story } from "./story";
import { type Look, TallyList } from "./TallyList";
import type { View } from "./view";

interface PartProps {
  view: View;
  title: string;
  tally?: Tally;
  /** What to say if there is none. Without it, an empty part is left out. */
  none?: string;
  hint?: string;
  few?: number;
  look?: Look;
  /** How many there are, if that is not how many items. */
  total?: string;
}

function Part({ view, title, tally, none, hint, few, look, total }: PartProps) {
  if (!has(tally) && !none) return null;
  // What is to be looked at is counted in events, as the story counts it.
  const number = total ?? (look === "whole" ? count(eventsIn(tally)) : size(tally));
  const empty = isPartial(view.overview) ? "Not known: parts of the record are missing." : none;
  return (
    <section aria-label={title}>
      <h3>
        {title} {has(tally) && <span class="number">{number}</span>} {hint && <span class="hint">{hint}</span>}
      </h3>
      {has(tally) ? <TallyList view={view} tally={tally} few={few} look={look} /> : <p class="soft">{empty}</p>}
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
  const { card } = overview;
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
          <Part view={view} title="Commands" tally={overview.commands} none="None recorded." few={2} />
          <Part view={view} title="Programs" tally={overview.programs} few={14} look="names" />
          <Part view={view} title="Packages" tally={overview.packages} none="None recorded." few={2} />
          <Part
            view={view}
            title="Files changed"
            tally={overview.changes}
            none="None recorded."
            hint={judged}
            total={files(overview.changes)}
            few={2}
          />
          <Part
            view={view}
            title="Uploaded, left as they were"
            tally={overview.uploads}
            total={files(overview.uploads)}
            few={1}
          />
        </Question>
        <Question title="What left the sandbox">
          <Part view={view} title="Contacted" tally={overview.contacted} none="No connection recorded." />
          <Part view={view} title="Secrets used" tally={overview.secrets} few={2} />
          <Part view={view} title="Files taken out" tally={overview.downloads} few={2} />
        </Question>
        <Question title="What to look at">
          <Part view={view} title="Gaps" tally={overview.gaps} look="whole" />
          <Part view={view} title="Findings" tally={overview.findings} look="whole" />
          <Part view={view} title="Needs attention" tally={overview.alerts} none="Nothing is flagged." look="whole" />
          <Part view={view} title="Refused" tally={overview.refused} none="Nothing recorded." look="whole" />
          <Part
            view={view}
            title="Limits hit"
            tally={overview.limits}
            none="None recorded."
            look="whole"
            total={size(overview.limits)}
          />
        </Question>
      </div>
      <Setup overview={overview} />
    </section>
  );
}
