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

/** An event's words, on one line. */
export function What({ row }: { row: Row }) {
  return (
    <span class="what">
      {row.alert && <AlertMark />}
      {row.absent && <span class="badge warn">{row.absent}</span>}
      <Text of={row.text} mono />
      {row.note && (
        <span class="note">
          <Text of={row.note} />
        </span>
      )}
    </span>
  );
}
