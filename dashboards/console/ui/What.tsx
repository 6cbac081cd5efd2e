import type { Row } from "../api/types";
import { Icon } from "./Icon";
import { Text } from "./Text";

export function AlertMark() {
  return (
    <span class="mark" role="img" aria-label="Needs attention" title="Needs attention">
      <Icon name="alert" />
    </span>
  );
}

/** Where there is no room, the words before a destination give way first. */
function Words({ row: { text = "", subject, lane } }: { row: Row }) {
  if ((lane !== "network" && lane !== "dns") || !subject || !text.endsWith(` ${subject}`))
    return <Text of={text} mono />;
  return (
    <span class="destined">
      <Text of={text.slice(0, -subject.length)} mono />
      <Text of={subject} mono />
    </span>
  );
}

/** An event's words, on one line. */
export function What({ row }: { row: Row }) {
  return (
    <span class="what">
      {row.alert && <AlertMark />}
      {row.absent && <span class="badge warn">{row.absent}</span>}
      <Words row={row} />
      {row.note && (
        <span class="note">
          <Text of={row.note} />
        </span>
      )}
    </span>
  );
}
