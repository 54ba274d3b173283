// A lookup hop by hop, and a key's copies.

import { byId, milliseconds, plural, row, svg } from "./dom.js";
import { caption, drawCopies, fly } from "./keyspace.js";

const secondsPerHop = 0.7;

export function showCopies(key, trace, swarm) {
  const at = new Map(trace.places.map((place) => [place.id, place.at]));
  drawCopies(trace.at, trace.holders.map((id) => ({ at: at.get(id), apart: swarm.find(id)?.side >= 0 })));
  const holders = trace.holders.map(swarm.name).join(", ");
  byId("copies").textContent = `“${key}” has ${plural(trace.holders.length, "copy", "copies")}${holders && `, nearest first on ${holders}`}.`;
}

export function showLookup(key, trace, asker, swarm) {
  const at = new Map(trace.places.map((place) => [place.id, place.at]));
  const total = Math.max(1, ...trace.visits.map((v) => v.sent_ns + v.took_ns));
  const hops = Math.max(0, ...trace.visits.map((v) => v.hop));
  showCopies(key, trace, swarm);
  caption(key, `${plural(trace.visits.length, "request")}, ${plural(hops, "hop")}, ${milliseconds(total)} ms`);
  // A chord leaves from the peer that named its target, which shows the route.
  fly(trace.visits.map((v) => ({
    from: at.get(v.via) ?? asker.at, to: at.get(v.peer), start: (v.hop - 1) * secondsPerHop, end: v.hop * secondsPerHop, kind: v.outcome,
  })));
  byId("visit-table").hidden = false;
  byId("visits").replaceChildren(...trace.visits.map((v) => row({ class: v.outcome },
    v.hop, swarm.name(v.peer), v.via ? swarm.name(v.via) : "table", v.shared_bits,
    svg("svg", { viewBox: "0 0 1 1", preserveAspectRatio: "none" },
      svg("rect", { x: v.sent_ns / total, width: Math.max(0.005, (v.took_ns || total - v.sent_ns) / total), height: 1 })),
    v.outcome === "answered" ? milliseconds(v.took_ns) : v.outcome,
    (v.versions ?? []).map((version) => version.state).join(", "),
  )));
}
