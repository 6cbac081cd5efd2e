const shield = "M8 1.5 13.5 3.5v4c0 3.5-2.3 5.8-5.5 7-3.2-1.2-5.5-3.5-5.5-7v-4z";

const paths = {
  box: "M8 1.3 14 4.6v6.8L8 14.7 2 11.4V4.6zM2 4.6 8 8l6-3.4M8 8v6.7",
  intact: `${shield}M5.5 8l1.8 1.8 3.2-3.6`,
  incomplete: `${shield}M8 5v3.2M8 10.7v.1`,
  altered: `${shield}M6 5.8l4 4M10 5.8l-4 4`,
  shield,
  alert: "M8 2 14.5 13.5h-13zM8 6.5v3M8 11.5v.1",
  check: "M3 8.5 6.5 12 13 4.5",
  close: "M4 4l8 8M12 4l-8 8",
  left: "M10 3.5 5.5 8l4.5 4.5",
  right: "M6 3.5 10.5 8 6 12.5",
  down: "M3.5 6 8 10.5 12.5 6",
  plus: "M8 3v10M3 8h10",
  minus: "M3 8h10",
  search: "M7 2.5a4.5 4.5 0 1 0 0 9 4.5 4.5 0 0 0 0-9M10.3 10.3 14 14",
  download: "M8 2v8M4.5 7 8 10.5 11.5 7M2.5 13.5h11",
  copy: "M5.5 5.5h8v8h-8zM10.5 3V2.5h-8v8H3",
  sun: "M8 5.2a2.8 2.8 0 1 0 0 5.6 2.8 2.8 0 0 0 0-5.6M8 1v1.5M8 13.5V15M1 8h1.5M13.5 8H15M3 3l1 1M12 12l1 1M3 13l1-1M12 4l1-1",
  moon: "M13.5 9.5A6 6 0 1 1 6.5 2.5a5 5 0 0 0 7 7",
};

export type IconName = keyof typeof paths;

export function Icon({ name }: { name: IconName }) {
  return (
    <svg class="icon" viewBox="0 0 16 16" aria-hidden="true">
      <path d={paths[name]} />
    </svg>
  );
}

export function IconButton(props: { name: IconName; label: string; onClick: () => void; disabled?: boolean }) {
  const { name, label, onClick, disabled } = props;
  return (
    <button type="button" class="quiet square" aria-label={label} title={label} onClick={onClick} disabled={disabled}>
      <Icon name={name} />
    </button>
  );
}
