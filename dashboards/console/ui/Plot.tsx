import { useLayoutEffect, useRef } from "preact/hooks";
import uPlot from "uplot";
import { elapsed } from "../lib/format";
import { colour, useTheme } from "../lib/theme";

export type PlotOptions = Omit<uPlot.Options, "width" | "height">;

interface Props {
  label: string;
  height: number;
  data: uPlot.AlignedData;
  /** The ends of the x axis. */
  span: [number, number];
  /** Called once for each theme. */
  options: () => PlotOptions;
  /** A stretch of the x axis was dragged over. */
  onPick?: (from: number, to: number) => void;
}

export function axis(more: uPlot.Axis): uPlot.Axis {
  const line = { stroke: colour("line"), width: 1 };
  return { stroke: colour("soft"), font: "11px system-ui, sans-serif", grid: line, ticks: { show: false }, ...more };
}

const clockSteps = [1, 2, 5, 10, 15, 30];
const steps = [
  ...[0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100, 200, 500],
  ...[1000, 60_000].flatMap((unit) => clockSteps.map((step) => step * unit)),
  ...[1, 2, 6, 12, 24, 120, 720, 8760].map((hours) => hours * 3600_000),
];

/** An axis of milliseconds since a session began. */
export const elapsedAxis = () =>
  axis({
    size: 24,
    space: 80,
    incrs: steps,
    values: (_plot, ticks, _axis, _space, step) =>
      ticks.map((tick) => elapsed(tick, Math.max(0, Math.ceil(3 - Math.log10(step))))),
  });

/** A uPlot chart that follows its container's width and the theme. */
export function Plot(props: Props) {
  const { label, height, data, span } = props;
  const host = useRef<HTMLDivElement>(null);
  const plot = useRef<uPlot>();
  const now = useRef(props);
  now.current = props;
  const theme = useTheme();

  useLayoutEffect(() => {
    const element = host.current;
    if (!element) return;
    const own = now.current.options();
    const picked = (chart: uPlot) => {
      const { left, width } = chart.select;
      chart.setSelect({ left: 0, top: 0, width: 0, height: 0 }, false);
      if (width > 3) now.current.onPick?.(chart.posToVal(left, "x"), chart.posToVal(left + width, "x"));
    };
    const chart = new uPlot(
      {
        legend: { show: false },
        ...own,
        width: element.clientWidth,
        height,
        cursor: { y: false, drag: { x: Boolean(props.onPick), setScale: false }, ...own.cursor },
        scales: { ...own.scales, x: { time: false, ...own.scales?.x, range: () => now.current.span } },
        hooks: { ...own.hooks, setSelect: [picked] },
      },
      now.current.data,
      element,
    );
    plot.current = chart;
    const sizes = new ResizeObserver(() => {
      if (chart.width !== element.clientWidth) chart.setSize({ width: element.clientWidth, height });
    });
    sizes.observe(element);
    return () => {
      sizes.disconnect();
      chart.destroy();
    };
  }, [theme, height]);

  useLayoutEffect(() => plot.current?.setData(data), [data, span[0], span[1]]);

  return <div class="plot" ref={host} role="img" aria-label={label} />;
}
