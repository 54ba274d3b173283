package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	ma "github.com/multiformats/go-multiaddr"

	"github.com/ringkad/ringkad/internal/api"
	"github.com/ringkad/ringkad/node"
	"github.com/ringkad/ringkad/protocol"
)

// gravity is the verdict on a fault that a peer which has found its swarm can live with.
func gravity(h api.Health) Verdict {
	if h.Status.State == node.CutOff {
		return Failure
	}
	return Warning
}

func bootstrap(h api.Health) Finding {
	silent := slices.DeleteFunc(slices.Clone(h.Bootstrap), func(p node.Probe) bool { return p.Error == "" })
	answering := fmt.Sprintf("%d of %d answered", len(h.Bootstrap)-len(silent), len(h.Bootstrap))
	switch {
	case len(h.Bootstrap) == 0:
		return fine("none was given, so it goes by the contacts that it saved")
	case len(silent) == 0:
		return fine(answering)
	}
	verdict := Warning
	if len(silent) == len(h.Bootstrap) {
		verdict = gravity(h)
	}
	return finding(verdict, fmt.Sprintf("%s; %s did not: %s", answering, silent[0].ID, strings.Join(strings.Fields(silent[0].Error), " ")),
		`check that it runs, that "peer status" there shows this address and id, and that firewalls let its port through`)
}

func swarmName(h api.Health) Finding {
	agreed := h.Answered > 0
	for _, p := range h.Bootstrap {
		switch {
		case p.Error != "":
		case slices.Contains(p.Swarms, h.Status.Swarm):
			agreed = true
		case len(p.Swarms) == 0:
			return finding(gravity(h), fmt.Sprintf("bootstrap peer %s serves no swarm", p.ID), "run it with --mode server, or join through another")
		default:
			return finding(gravity(h), fmt.Sprintf("this peer is in %q, and bootstrap peer %s serves %q", h.Status.Swarm, p.ID, strings.Join(p.Swarms, ", ")),
				fmt.Sprintf("run with --swarm %q, or join through a peer of %q", p.Swarms[0], h.Status.Swarm))
		}
	}
	if !agreed {
		return finding(Unknown, fmt.Sprintf("it is %q, and no peer answered to compare with", h.Status.Swarm), "")
	}
	return fine(fmt.Sprintf("others serve %q too", h.Status.Swarm))
}

// reachability goes by the peer's role and its addresses.
func reachability(h api.Health) Finding {
	widest := protocol.Loopback
	for _, text := range h.Status.Addrs {
		if addr, err := ma.NewMultiaddr(text); err == nil && !protocol.Relayed(addr) {
			widest = min(widest, protocol.ScopeOf(addr))
		}
	}
	switch {
	case h.Status.Reachability == node.Private:
		return finding(Warning, "other peers cannot dial it, so only relays and punched holes lead to it",
			"nothing, for a client behind a router; to serve, forward its UDP port and give --announce, or try --upnp")
	case !h.Status.Serving:
		return finding(Warning, "it is a client, so it holds nothing for others",
			"nothing, if that is meant; otherwise let its port through the router and the firewall, and run with --mode server")
	case widest == protocol.Loopback:
		return finding(Warning, "it serves on loopback, which only this machine reaches", "for other machines, run with --listen /ip4/0.0.0.0/udp/4001/quic-v1")
	case widest == protocol.LAN:
		return fine("it serves, and has an address on a private network")
	}
	return fine("it serves, and has a public address")
}

func table(h api.Health) Finding {
	s := h.Status
	switch {
	case s.State == node.CutOff:
		return finding(Failure, cmp.Or(h.LookupError, "cut off from the swarm: it reaches too few of the servers that it expects"),
			"check the network and the bootstrap peers; if the other servers are gone for good, restart with --found")
	case s.State == node.Joining:
		return finding(Warning, "it is still joining, or catching up with its neighbours", "wait, and ask again")
	case h.LookupError != "":
		return finding(Warning, "a lookup failed: "+h.LookupError, "check the network, and ask again")
	case s.State == node.Alone:
		return finding(Warning, "it is a swarm of one, so each entry has one copy", `have others join with --bootstrap and an address from "peer status"`)
	case s.Servers == 0 && !s.Serving:
		return finding(Warning, "it knows no ringkad server, so it can neither put nor get entries", "run a ringkad peer in this swarm with --mode server")
	}
	return fine(fmt.Sprintf("peers: %d; ringkad servers: %d; answers to a lookup: %d", s.Peers, s.Servers, h.Answered))
}

func ring(h api.Health) Finding {
	switch r := h.Ring; {
	case !h.Status.Serving:
		return fine("a client is in none")
	case len(r.Members) < 2:
		return fine("it is the only member")
	case r.Coordinator == "":
		return finding(Warning, fmt.Sprintf("its %d members have no coordinator, so repair is slower", len(r.Members)),
			`an election takes seconds; if "peer ring" still shows none in a minute, check that the members reach each other and agree on the time`)
	default:
		return fine(fmt.Sprintf("its %d members have a coordinator, in term %d", len(r.Members), r.Term))
	}
}
