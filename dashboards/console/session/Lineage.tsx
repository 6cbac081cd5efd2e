import { sessionHref } from "../lib/route";
import { Text } from "../ui/Text";
import { has, isPartial } from "./story";
import { TallyList } from "./TallyList";
import type { View } from "./view";

/** With alone, a bundle is being viewed, and no other session can be opened. */
export function Lineage({ view, alone }: { view: View; alone: boolean }) {
  const { parentSessionId, forkSessionIds = [], snapshots } = view.overview;
  const none = isPartial(view.overview) ? "None, as far as this copy of the record shows." : "None is recorded.";
  const relative = (id: string) => (
    <p key={id}>
      {alone ? (
        <Text of={id} mono />
      ) : (
        <a href={sessionHref(id)}>
          <Text of={id} mono />
        </a>
      )}
    </p>
  );
  return (
    <div class="sheet">
      <section aria-label="Parent">
        <h3>Parent</h3>
        {parentSessionId && relative(parentSessionId)}
        <p class="soft">
          {parentSessionId
            ? "This session began as a copy of that one. What happened before the copy is in the parent's record."
            : none}
        </p>
      </section>
      <section aria-label="Snapshots">
        <h3>Snapshots</h3>
        {has(snapshots) ? <TallyList view={view} tally={snapshots} few={10} /> : <p class="soft">{none}</p>}
      </section>
      <section aria-label="Forks">
        <h3>Forks</h3>
        {forkSessionIds.map(relative)}
        {!forkSessionIds.length && (
          <p class="soft">
            {alone ? "A bundle does not list its forks." : "This server knows of no copy of this session."}
          </p>
        )}
      </section>
    </div>
  );
}
