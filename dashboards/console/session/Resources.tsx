import { useMemo, useState } from "preact/hooks";
import type uPlot from "uplot";
import { bytes, elapsed, millis, num } from "../lib/format";
import { colour } from "../lib/theme";
import { axis, elapsedAxis, Plot, type PlotOptions } from "../ui/Plot";
import { Empty } from "../ui/States";
import { type View, zoomTo } from "./view";

interface ChartProps {
  view: View;
  title: string;
  values: number[];
  times: number[];
  show: (value: number) => string;
}

function Chart({ view, title, values, times, show }: ChartProps) {
  const data = useMemo((): uPlot.AlignedData => [times, values], [view.version]);
  const [pointed, setPointed] = useState<number | null>();
  const options = (): PlotOptions => ({
    padding: [8, 24, 0, 0],
    scales: { y: { range: (_plot, _min, max) => [0, (max || 1) * 1.15] } },
    axes: [elapsedAxis(), axis({ size: 72, space: 32, values: (_plot, ticks) => ticks.map(show) })],
    series: [
      {},
      { stroke: colour("chart"), fill: `${colour("chart")}22`, width: 1.5, points: { fill: colour("chart") } },
    ],
    hooks: { setCursor: [(plot) => setPointed(plot.cursor.idx)] },
  });
  const most = `highest ${show(Math.max(...values))}`;
  return (
    <section aria-label={title}>
      <h3>
        {title}{" "}
        <span class="hint">
          {typeof pointed === "number" ? `${show(values[pointed] ?? 0)} at ${elapsed(times[pointed] ?? 0)}` : most}
        </span>
      </h3>
      <Plot
        label={`${title} over time, ${most}`}
        height={165}
        data={data}
        span={view.zoom ?? [0, view.length]}
        options={options}
        onPick={(from, to) => zoomTo(view, from, to)}
      />
    </section>
  );
}

export function Resources({ view }: { view: View }) {
  const { usage = [] } = view.overview;
  if (!usage.length) return <Empty title="No measurement is recorded">The host takes them as the sandbox runs.</Empty>;
  const times = usage.map(({ time }) => millis(time) - view.start);
  const mebibyte = 2 ** 20;
  return (
    <div class="sheet">
      <Chart
        view={view}
        title="CPU in use"
        times={times}
        values={usage.map(({ cpu }) => num(cpu))}
        show={(cores) => `${Number(cores.toFixed(2))} ${cores === 1 ? "core" : "cores"}`}
      />
      <Chart
        view={view}
        title="Peak memory"
        times={times}
        values={usage.map(({ peakMemoryBytes }) => num(peakMemoryBytes) / mebibyte)}
        show={(size) => bytes(size * mebibyte)}
      />
      <p class="soft small">Measured by the host for the whole virtual machine, whichever process is picked.</p>
    </div>
  );
}
