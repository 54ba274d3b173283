package datagram

import (
	"cmp"
	"net/netip"
	"slices"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/protocol"
)

// maxPaths is how many of a peer's addresses a first packet goes to.
const maxPaths = 4

// paths returns the ways to c that the gater allows, none if datagrams are not for c.
func (e *Endpoint) paths(c *kbucket.Contact) (paths []path) {
	if _, ok := protocol.KeyOf(c.ID()); !ok || !c.Datagrams() {
		return nil
	}
	for raw := range c.RawAddrs() {
		addr, _ := kbucket.EndpointOf(raw)
		if p := (path{socket: e.socketFor(addr), remote: addr}); p.socket != nil && e.gate.mayCall(c.ID(), p) {
			paths = append(paths, p)
		}
	}
	if len(paths) > maxPaths { // a machine may have any number of private addresses
		slices.SortStableFunc(paths, func(a, b path) int {
			return cmp.Compare(protocol.ScopeOfIP(a.remote.Addr()), protocol.ScopeOfIP(b.remote.Addr()))
		})
		paths = append(paths[:maxPaths-1], paths[len(paths)-1])
	}
	return paths
}

// Reaches reports whether Call would try datagrams, for a request that fits one.
func (e *Endpoint) Reaches(c *kbucket.Contact) bool {
	e.initiator.mu.Lock()
	l, known := e.initiator.links.Peek(c.ID())
	avoided := known && !l.avoidUntil.IsZero() && time.Now().Before(l.avoidUntil)
	tried := known && !l.heard.IsZero()
	e.initiator.mu.Unlock()
	return !avoided && c.Datagrams() && (tried || len(e.paths(c)) > 0)
}

// Session returns the address at which a session to a peer is up.
func (e *Endpoint) Session(id peer.ID) (addr netip.AddrPort, ok bool) {
	e.initiator.mu.Lock()
	defer e.initiator.mu.Unlock()
	if l, known := e.initiator.links.Peek(id); known {
		if s, _ := l.best(nil, time.Now()); s != nil {
			return s.channel.path.remote, true
		}
	}
	return netip.AddrPort{}, false
}
