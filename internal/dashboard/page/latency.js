// The latency of recent probes, on a logarithmic scale.

import { byId, html, milliseconds, svg } from "./dom.js";

const span = 120_000; // ms of history
const frame = { left: 52, right: 616, top: 8, bottom: 100 };
let samples = [];

export function plot(timings) {
  const now = Date.now();
  samples = [...samples, ...timings.map((t) => ({ ...t, at: now }))].filter((s) => now - s.at <= span);
  const decades = samples.map((s) => Math.log10(Math.max(s.took_ns / 1e6, 0.1)));
  const [low, high] = [Math.floor(Math.min(0, ...decades)), Math.ceil(Math.max(1, ...decades))];
  const x = (s) => frame.right - ((now - s.at) / span) * (frame.right - frame.left);
  const y = (ms) => frame.bottom - ((Math.log10(Math.max(ms, 0.1)) - low) / (high - low)) * (frame.bottom - frame.top);
  const ticks = Array.from({ length: high - low + 1 }, (_, i) => 10 ** (low + i));
  const series = [...Map.groupBy(samples.filter((s) => !s.error), (s) => s.operation)];
  const failed = samples.filter((s) => s.error);
  byId("plot").replaceChildren(
    ...ticks.flatMap((ms) => [
      svg("line", { x1: frame.left, x2: frame.right, y1: y(ms), y2: y(ms) }),
      svg("text", { class: "tick", x: frame.left - 6, y: y(ms) }, ms < 1000 ? `${ms} ms` : `${ms / 1000} s`),
    ]),
    svg("text", { x: frame.left + 26, y: 113 }, "2 min ago"), svg("text", { x: frame.right - 12, y: 113 }, "now"),
    ...series.map(([name, own]) => svg("polyline", { class: name, points: [own[0], ...own].map((s) => [x(s), y(s.took_ns / 1e6)]).join(" ") })),
    ...failed.map((s) => svg("circle", { cx: x(s), cy: y(s.took_ns / 1e6), r: 3 }, svg("title", {}, `${s.operation}: ${s.error}`))),
  );
  byId("series").replaceChildren(
    ...series.map(([name, own]) => {
      const sorted = own.map((s) => s.took_ns).sort((a, b) => a - b);
      return html("li", { class: name }, `${name}: median ${milliseconds(sorted[sorted.length >> 1])} ms`);
    }),
    ...(failed.length > 0 ? [html("li", { class: "failed" }, `${failed.length} failed`)] : []),
  );
}
