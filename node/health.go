package node

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/p2p/protocol/ping"

	"github.com/ringkad/ringkad/internal/task"
	"github.com/ringkad/ringkad/internal/transport"
	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/protocol"
)

const (
	// probeWait outlasts a handshake that gets no answer.
	probeWait    = 8 * time.Second
	probesAtOnce = 16

	// clockSample is how many of the held entries are looked at for their dates.
	clockSample = 2048
	// clockSlack is what the protocols allow for.
	clockSlack = time.Minute
)

// Health is what a node finds when it tries out its place in the swarm.
type Health struct {
	Bootstrap []Probe `json:"bootstrap"`
	// Answered counts the peers that a lookup of the node's own id ended on.
	Answered    int    `json:"answered"`
	LookupError string `json:"lookup_error,omitempty"`
	Clock       Clock  `json:"clock"`
}

// Probe is the outcome of a call on a bootstrap peer.
type Probe struct {
	ID    peer.ID `json:"id"`
	Error string  `json:"error,omitempty"`
	// Swarms names those in which it says that it serves.
	Swarms []string `json:"swarms,omitempty"`
}

// Clock compares the node's clock with the dates of the entries that it holds. No
// message carries the time, so this can show only that the clock is behind.
type Clock struct {
	// Publishers counts the others in the sample, and Ahead those of them with a
	// date over a minute in the future. Lead is the least by which one is.
	Publishers int           `json:"publishers"`
	Ahead      int           `json:"ahead"`
	Lead       time.Duration `json:"lead_ns"`
}

// Health calls the bootstrap peers and makes a lookup, in about 8 seconds at most.
func (n *Node) Health(ctx context.Context) (h Health, err error) {
	probing, cancel := context.WithTimeout(ctx, probeWait)
	defer cancel()
	task.Each([]func(){
		func() {
			h.Bootstrap = task.Map(n.dht.Overlay.Bootstrap, probesAtOnce, func(c *kbucket.Contact) Probe { return n.probe(probing, c.AddrInfo()) })
		},
		func() {
			_ = n.member.Settled(probing) // the lookup meets the same failure
			answered, err := n.dht.Closest(probing, string(n.ID()))
			if h.Answered = len(answered); err != nil {
				h.LookupError = err.Error()
			}
		},
	}, 2, func(f func()) { f() })
	h.Clock, err = n.compareClock()
	return h, errors.Join(err, ctx.Err())
}

func (n *Node) probe(ctx context.Context, info peer.AddrInfo) Probe {
	p := Probe{ID: info.ID}
	// Forcing the dial passes libp2p's back-off, and waits for identify.
	if err := n.host.Connect(network.WithForceDirectDial(ctx, "health"), info); err != nil {
		p.Error = transport.DialError(err).Error()
		return p
	}
	// A connection outlives its peer. A refusal of the ping is an answer too.
	pinging, stop := context.WithCancel(ctx)
	defer stop()
	if <-ping.Ping(pinging, n.host, info.ID); ctx.Err() != nil {
		p.Error = "it has stopped answering"
		return p
	}
	protocols, _ := n.host.Peerstore().GetProtocols(info.ID) // none is an answer too
	for _, id := range protocols {
		name, _ := strings.CutSuffix(string(id), "/kad/1.0.0")
		if swarm, err := protocol.ParseSwarm(name); err == nil && swarm.Kad() == id {
			p.Swarms = append(p.Swarms, string(swarm))
		}
	}
	slices.Sort(p.Swarms)
	return p
}

func (n *Node) compareClock() (c Clock, err error) {
	leads, now, seen := map[peer.ID]time.Duration{}, n.store.Now(), 0
	err = n.store.Entries(protocol.Interval{}, func(e *protocol.Entry) bool {
		// A value's sequence is its publisher's clock; a share's is not.
		if e.Writer == "" && e.Publisher != n.ID() {
			leads[e.Publisher] = max(leads[e.Publisher], time.UnixMicro(int64(e.Sequence)).Sub(now))
		}
		seen++
		return seen < clockSample
	})
	c.Publishers = len(leads)
	for _, lead := range leads {
		if lead > clockSlack {
			if c.Ahead++; c.Ahead == 1 || lead < c.Lead {
				c.Lead = lead
			}
		}
	}
	return c, err
}
