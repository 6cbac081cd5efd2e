// Paints the timeline's lanes on a uPlot canvas.
import type uPlot from "uplot";
import type { Counts } from "../api/types";
import { colour } from "../lib/theme";

export const laneHeight = 17;

export interface Picture {
  lanes: NonNullable<Counts["lanes"]>;
  /** The period that the counts cover, the open event, and the first event in doubt. */
  span: [number, number];
  open?: number;
  broken?: number;
}

export function paint(plot: uPlot, { lanes, span, open, broken }: Picture) {
  const { ctx, bbox } = plot;
  const pitch = bbox.height / lanes.length;
  const pixel = pitch / laneHeight;
  const x = (time: number) => plot.valToPos(time, "x", true);
  const [plain, bad, stripe] = [colour("chart"), colour("chart-bad"), colour("stripe")];
  const most = Math.max(2, ...lanes.map(({ events = [] }) => Math.max(0, ...events)));
  ctx.save();
  ctx.beginPath();
  ctx.rect(bbox.left, bbox.top, bbox.width, bbox.height);
  ctx.clip();
  const rule = (time: number, style: string) => {
    ctx.fillStyle = style;
    ctx.fillRect(Math.round(x(time)), bbox.top, Math.ceil(pixel), bbox.height);
  };
  if (open !== undefined) rule(open, colour("text"));
  lanes.forEach(({ events = [], alerts = [] }, lane) => {
    const top = bbox.top + lane * pitch;
    ctx.fillStyle = stripe;
    if (lane % 2 === 0) ctx.fillRect(bbox.left, top, bbox.width, pitch);
    const step = (x(span[1]) - x(span[0])) / events.length;
    events.forEach((count, i) => {
      if (!count) return;
      // On a log scale one event still shows beside thousands, and an alert is always full height.
      const height = pixel * (alerts[i] ? 13 : 5 + (8 * Math.log(count)) / Math.log(most));
      ctx.fillStyle = alerts[i] ? bad : plain;
      const box = [x(span[0]) + i * step, top + (pitch - height) / 2, Math.max(pixel, step - pixel), height] as const;
      ctx.fillRect(Math.round(box[0]), Math.round(box[1]), Math.round(box[2]), Math.round(box[3]));
    });
  });
  if (broken !== undefined) {
    rule(broken, bad);
    const left = Math.max(bbox.left, x(broken));
    ctx.globalAlpha = 0.12;
    ctx.fillRect(left, bbox.top, bbox.width, bbox.height);
  }
  ctx.restore();
}
