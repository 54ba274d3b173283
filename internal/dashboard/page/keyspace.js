// The keyspace as a circle, with position 0 at the top and rising clockwise.

import { byId, redraw, svg } from "./dom.js";

const radius = { table: 226, arc: 238, peer: 256, arcApart: 298, apart: 310, key: 208 };
// Past this many peers their numbers would overlap.
const mostLabelled = 64;

const point = (at, r) => [r * Math.sin(2 * Math.PI * at), -r * Math.cos(2 * Math.PI * at)];

function arcPath({ prefix, apart }) {
  const width = 2 ** -prefix.length, start = (parseInt(prefix, 2) || 0) * width, gap = Math.min(0.002, width / 8);
  const r = apart ? radius.arcApart : radius.arc, turn = `A${r} ${r} 0 0 1`;
  const [from, middle, to] = [start + gap, start + width / 2, start + width - gap].map((at) => point(at, r));
  return `M${from} ${turn} ${middle} ${turn} ${to}`;
}

export function drawRings(rings, current, choose) {
  redraw(byId("arcs"), [rings, current], () => rings.map((ring) => svg("g", {
    class: `arc ${ring.apart ? "apart" : ""} ${ring.coordinator ? "" : "leaderless"} ${ring.numbers.includes(current) ? "current" : ""}`,
    click: (event) => choose(ring.numbers, event.shiftKey),
  }, svg("title", {}, `ring ${ring.prefix}*`), svg("path", { d: arcPath(ring) }))));
}

function roleOf(peer) {
  if (peer.state === "stopped") return "stopped";
  if (peer.state !== "ready" && peer.state !== "alone") return "troubled";
  return peer.coordinator === peer.id ? "coordinator" : "";
}

const nodes = new Map();

// drawPeers keeps each peer's node, so that one which changes sides moves there.
export function drawPeers(peers, chosen, choose) {
  const size = peers.length > mostLabelled ? 4 : 6.5;
  for (const peer of peers.filter((p) => p.id)) {
    if (!nodes.has(peer.number)) {
      nodes.set(peer.number, byId("peers").appendChild(svg("g", {
        "data-peer": peer.number, tabindex: 0, role: "button",
        click: (event) => choose([peer.number], event.shiftKey),
        keydown: (event) => event.key === "Enter" && choose([peer.number], event.shiftKey),
      })));
    }
    const node = nodes.get(peer.number), role = roleOf(peer), selected = chosen.includes(peer.number);
    const [x, y] = point(peer.at, peer.side < 0 ? radius.peer : radius.apart);
    node.setAttribute("class", `peer ${role} ${selected ? "selected" : ""}`);
    node.style.transform = `translate(${x}px, ${y}px)`;
    const labelled = peers.length > 1 && (peers.length <= mostLabelled || selected);
    // Neighbours take turns at two distances, so that close ones can both be read.
    const [labelX, labelY] = point(peer.at, peer.rank % 2 && peer.side < 0 ? 31 : 19);
    redraw(node, [size, role, peer.state, labelled && labelX], () => [
      svg("title", {}, `peer ${peer.number}, ${peer.state}: ${peer.id}`),
      svg("circle", { r: role === "coordinator" ? size + 2.5 : size }),
      ...(labelled ? [svg("text", { x: labelX, y: labelY }, peer.number)] : []),
    ]);
  }
}

export function drawTable(members) {
  redraw(byId("strangers"), members, () => members.map(({ id, at }) => {
    const [[x1, y1], [x2, y2]] = [point(at, radius.table - 6), point(at, radius.table + 3)];
    return svg("line", { class: "known", x1, y1, x2, y2 }, svg("title", {}, id));
  }));
}

export function drawCopies(keyAt, holders) {
  const tip = [point(keyAt, radius.key + 10), point(keyAt - 0.006, radius.key - 6), point(keyAt + 0.006, radius.key - 6)];
  byId("marks").replaceChildren(svg("path", { d: `M${tip.join("L")}Z` }), ...holders.map(({ at, apart }) => {
    const [cx, cy] = point(at, apart ? radius.apart : radius.peer);
    return svg("circle", { cx, cy, r: 10 });
  }));
}

export function caption(title, detail) {
  byId("caption").textContent = title.length > 36 ? `${title.slice(0, 35)}…` : title;
  byId("subcaption").textContent = detail;
}

// fly draws messages as chords, each from its start to its end in seconds.
export function fly(flights) {
  const still = matchMedia("(prefers-reduced-motion)").matches;
  byId("flights").replaceChildren(...flights.map(({ from, to, start, end, kind }) => {
    const apart = Math.abs(from - to), middle = (from + to) / 2 + (apart > 0.5 ? 0.5 : 0);
    const bend = point(middle, radius.table * Math.max(0, 0.85 - 2.2 * Math.min(apart, 1 - apart)));
    const path = svg("path", { class: kind, pathLength: 1, d: `M${point(from, radius.arc - 6)}Q${bend} ${point(to, radius.arc - 6)}` });
    if (!still) path.animate({ strokeDashoffset: [1, 0] }, { delay: 1000 * start, duration: 1000 * (end - start), fill: "backwards" });
    return path;
  }));
}
