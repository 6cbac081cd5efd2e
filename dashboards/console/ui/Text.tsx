/** Text that a workload may have chosen. It keeps its spaces, and cannot reorder or overlap what is around it. */
export function Text({
  of,
  title,
  mono,
  wrap,
}: {
  of: string | undefined;
  title?: string;
  mono?: boolean;
  wrap?: boolean;
}) {
  return (
    <span
      class={`text${mono ? " mono" : ""}${wrap ? " wrap" : ""}`}
      title={wrap ? undefined : [of, title].filter(Boolean).join("\n")}
    >
      {of}
    </span>
  );
}

/** A message of the server's, in which backticks enclose a command. */
export function Message({ of = "" }: { of: string | undefined }) {
  return (
    <span class="text wrap">
      {of.split(/`([^`]+)`/).map((part, i) => (i % 2 ? <code key={i}>{part}</code> : part))}
    </span>
  );
}
