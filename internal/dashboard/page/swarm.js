// Swarm is one look at the peers, and the rings that they say they are in.
export class Swarm {
  // A peer that does not answer keeps the place that it had before.
  constructor(view, before) {
    const places = new Map(before?.peers.map((peer) => [peer.number, { id: peer.id, at: peer.at }]));
    this.whole = view.testnet;
    this.peers = view.peers.map((peer) => (peer.id ? peer : { ...peer, ...places.get(peer.number) }));
    this.peers.toSorted((a, b) => a.at - b.at).forEach((peer, rank) => { peer.rank = rank; });
    this.running = this.peers.filter((peer) => peer.state !== "stopped");
    const byId = new Map(this.peers.map((peer) => [peer.id, peer]));
    this.find = (id) => byId.get(id);
    this.name = (id) => (this.whole && byId.has(id) ? `${byId.get(id).number}` : `…${id.slice(-6)}`);
    // Peers that disagree, as across a partition, make rings of their own.
    const views = Map.groupBy(this.running.filter((peer) => peer.prefix !== undefined), (peer) => `${peer.prefix} ${peer.coordinator}`);
    this.rings = [...views].sort(([a], [b]) => (a < b ? -1 : 1)).map(([, peers]) => ({
      prefix: peers[0].prefix, coordinator: peers[0].coordinator, term: Math.max(...peers.map((peer) => peer.term)),
      members: this.whole ? peers.length : peers[0].members, apart: peers.every((peer) => peer.side >= 0),
      numbers: peers.map((peer) => peer.number),
    }));
  }
}
