//go:build speed

package compare

import (
	"cmp"
	"time"

	"github.com/ringkad/ringkad/testnet"
)

// scenario is one network, two kinds of client, and what ringkad must achieve.
type scenario struct {
	name    string
	servers int
	link    testnet.Link
	dead    float64 // the share of servers that drop packets, but stay in tables
	// Each side has so many clients, which make each call so many times.
	clients, rounds int
	theirs, ours    joiner
	ourServers      bool          // ringkad's clients get a swarm of ringkad servers
	keep            bool          // connections and sessions stay open between calls
	fresh           bool          // each of ringkad's calls is the first of a new client
	use             time.Duration // before the calls, with a lookup a minute
	goal            func(c call, stock, ours figures) bool
}

func scenarios() []scenario {
	ms := time.Millisecond
	usual := testnet.Link{MinRTT: 20 * ms, MaxRTT: 180 * ms}
	all := []scenario{
		{name: "fresh", fresh: true, goal: stockGoal},
		{name: "used", use: time.Hour, goal: stockGoal},
		{name: "dead", dead: 0.25, goal: deadGoal},
		{name: "ringkad-fresh", ourServers: true, fresh: true, goal: ringkadGoal},
		{name: "ringkad-used", ourServers: true, use: time.Hour, goal: ringkadGoal},
		{name: "ringkad-kept", ourServers: true, keep: true, goal: neverWorse},
		{name: "ringkad-dead", ourServers: true, dead: 0.25, theirs: impatientStock, goal: impatientGoal},
		{name: "ringkad-lossy", ourServers: true, servers: 300, link: testnet.Link{MinRTT: 20 * ms, MaxRTT: 180 * ms, Loss: 0.02}},
		{name: "ringkad-slow-lossy-dead", ourServers: true, servers: 300, link: testnet.Link{MinRTT: 200 * ms, MaxRTT: 1200 * ms, Loss: 0.05}, dead: 0.25},
		{name: "whole", clients: 2, rounds: 20, theirs: crawlingStock, ours: ownHost(true), goal: wholeGoal},
		{name: "whole-dead", clients: 2, rounds: 20, dead: 0.25, theirs: crawlingStock, ours: ownHost(true), goal: wholeDeadGoal},
		{name: "kept", keep: true},
		{name: "small", servers: 30},
		{name: "small-kept", servers: 100, keep: true},
		{name: "large", servers: 3000},
		{name: "lan", servers: 300, link: testnet.Link{MinRTT: ms / 5, MaxRTT: 2 * ms}, dead: 0.1},
		{name: "lossy", servers: 300, link: testnet.Link{MinRTT: 20 * ms, MaxRTT: 180 * ms, Loss: 0.02}},
		{name: "slow-lossy-dead", servers: 300, link: testnet.Link{MinRTT: 200 * ms, MaxRTT: 1200 * ms, Loss: 0.05}, dead: 0.25},
	}
	for i := range all {
		sc := &all[i]
		sc.servers, sc.link = cmp.Or(sc.servers, 1000), cmp.Or(sc.link, usual)
		if sc.goal == nil {
			sc.goal, sc.clients, sc.rounds = neverWorse, 3, 5
		}
		sc.clients, sc.rounds = cmp.Or(sc.clients, 5), cmp.Or(sc.rounds, 8)
		if sc.theirs == nil {
			sc.theirs = plainStock
		}
		if sc.ours == nil && sc.ourServers {
			sc.ours = ownHost(false)
		} else if sc.ours == nil {
			sc.ours = guest
		}
	}
	return all
}

// faster reports whether ringkad is so many times faster, on at most such a share
// of stock's bytes, and misses next to nothing.
func faster(stock, ours figures, times, bytes float64) bool {
	return ours.speedup(stock) >= times && float64(ours.bytes) <= bytes*float64(stock.bytes) && ours.complete >= 0.99
}

func stockGoal(c call, stock, ours figures) bool {
	switch {
	case !c.full:
		return ours.speedup(stock) >= 2 && ours.complete == 1
	case c.name == "Provide":
		return faster(stock, ours, 2.1, 1.25)
	}
	return faster(stock, ours, 2.5, 1.25)
}

func deadGoal(c call, stock, ours figures) bool {
	if !c.full {
		return neverWorse(c, stock, ours)
	}
	return ours.speedup(stock) >= 8 && ours.complete >= 0.98
}

// ringkadGoal asks of a write only what holds among stock servers: it cannot ride
// in a first packet, so it takes a round trip more than a lookup.
func ringkadGoal(c call, stock, ours figures) bool {
	if !c.full {
		return ours.speedup(stock) >= 3 && ours.complete == 1
	} else if c.name == "Provide" || c.name == "PutValue" {
		return faster(stock, ours, 2.5, 0.25)
	}
	return faster(stock, ours, 5, 0.25)
}

func impatientGoal(c call, stock, ours figures) bool {
	return ours.speedup(stock) >= 3 && ours.complete >= 0.98 && (c.full || ours.complete == 1)
}

// wholeGoal leaves out the calls that fullrt answers from memory, unchecked.
func wholeGoal(c call, stock, ours figures) bool {
	return ours.complete >= 0.99 && (ours.took <= stock.took || c.name == "GetClosestPeers" || c.name == "Provide")
}

func wholeDeadGoal(_ call, _, ours figures) bool { return ours.complete >= 0.98 }

func neverWorse(c call, stock, ours figures) bool {
	least := 1.0
	if c.full && c.name != "GetValue" {
		least = 0.97
	}
	return ours.took <= stock.took && ours.complete >= max(least, stock.complete)
}
