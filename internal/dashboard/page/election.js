// An election's tokens. Each is dropped by the first active peer that drew more.

import { byId, plural, row } from "./dom.js";
import { caption, fly } from "./keyspace.js";

const secondsPerHop = 0.3;

const greater = (a, b) => b.phase - a.phase || (BigInt(b.id) > BigInt(a.id) ? 1 : -1);

export function showElection(ring, passes, swarm) {
  // A token that was sent again is shown once.
  const distinct = [...new Map(passes.map((p) => [`${p.phase} ${p.id} ${p.hop}`, p])).values()].sort((a, b) => a.hop - b.hop);
  const ways = [...Map.groupBy(distinct, (p) => `${p.phase} ${p.id}`).values()].sort((a, b) => greater(a[0], b[0]));
  const kind = (pass) => (ways[0].includes(pass) ? "winner" : "token");
  const summary = passes.length === 0 ? "none of its members has voted yet"
    : `term ${passes[0].term}, ${plural(passes.length, "message")} from ${swarm.whole ? "its running members" : "this peer"}`;
  caption(`Ring ${ring.prefix}*`, summary);
  byId("outcome").textContent = `Ring ${ring.prefix}*: ${summary}. The greatest token wins.`;
  fly(distinct.map((p) => ({
    from: swarm.peers.find((peer) => peer.number === p.from).at, to: p.to_at,
    start: (p.hop - 1) * secondsPerHop, end: p.hop * secondsPerHop, kind: kind(p),
  })));
  byId("token-table").hidden = passes.length === 0;
  byId("tokens").replaceChildren(...ways.map((way) => row({ class: kind(way[0]) },
    BigInt(way[0].id).toString(16).padStart(16, "0").slice(0, 6), way[0].phase,
    [way[0].from, ...way.map((p) => swarm.name(p.to))].join(" → "),
  )));
}
