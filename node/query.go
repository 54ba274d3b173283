package node

import (
	"cmp"
	"context"
	"fmt"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/ringkad/ringkad/internal/tree"
	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/protocol"
)

// The limits on names and queries.
const (
	MaxName     = protocol.MaxLabel // bytes of a name, of its detail, and of a query
	MaxNames    = tree.MaxNames     // of one node
	MaxHits     = protocol.MaxHits
	DefaultHits = 10
)

// ErrTooManyNames means that the node has MaxNames already.
var ErrTooManyNames = tree.ErrTooManyNames

// Name is something that a node lets others find with Query.
type Name struct {
	Name string
	// Detail comes with a hit, and is not searched. It may be empty.
	Detail string
}

// Hit is a name that a peer offers. It is not signed, so it is a lead and no proof.
type Hit struct {
	Peer         peer.ID
	Name, Detail string
}

// QueryOptions adjust Query. The zero value works.
type QueryOptions struct {
	// Limit is how many hits are enough, up to MaxHits. Zero means DefaultHits.
	Limit int
	// Walk searches by random walks, which need no relays but try at most 512 servers.
	Walk bool
}

// Found is the outcome of a query. Its Reach says how many servers were asked.
type Found struct {
	Hits []Hit
	Reach
}

// Query searches the names that servers have added with AddName. A name matches if each
// word of text occurs in it, in any case. The search widens until it has its limit of
// hits, or has been everywhere.
//
// Without a hit it returns ErrNotFound if every known server answered, and otherwise
// ErrIncomplete. Found holds what was learned even if there is an error.
func (n *Node) Query(ctx context.Context, text string, options QueryOptions) (Found, error) {
	errand := protocol.Errand{Kind: protocol.Search, Text: text, Limit: cmp.Or(options.Limit, DefaultHits)}
	if err := errand.Check(); err != nil {
		return Found{}, invalid(err)
	}
	if err := n.inSwarm(ctx); err != nil {
		return Found{}, err
	}
	search := n.member.Tree.Search
	if options.Walk {
		search = n.member.Tree.Walk
	}
	tally, err := search(ctx, errand)
	found := Found{Reach: reachOf(tally, kbucket.Prefix{})}
	for _, hit := range tally.Hits {
		found.Hits = append(found.Hits, Hit(hit))
	}
	switch {
	case err != nil || len(found.Hits) > 0:
		return found, err
	case found.Complete() && !n.member.CutOff():
		return found, ErrNotFound
	}
	return found, n.shortfall(tally, fmt.Sprintf("no name matches on the %d servers that were reached", found.Servers))
}

// AddName lets anyone in the swarm find a name, also after a restart, until it is
// removed. Adding it again replaces its detail. A client gets ErrNotServing.
func (n *Node) AddName(name, detail string) error {
	if err := protocol.CheckName(name, detail); err != nil {
		return invalid(err)
	} else if n.member.Closed() {
		return ErrClosed
	} else if !n.dht.Serving.Load() {
		return ErrNotServing
	}
	return n.member.Tree.Names.Put(tree.Name{Name: name, Detail: detail})
}

// RemoveName undoes AddName. It returns ErrNotFound unless the node has exactly that name.
func (n *Node) RemoveName(name string) error {
	if err := protocol.CheckName(name, ""); err != nil {
		return invalid(err)
	}
	found, err := n.member.Tree.Names.Remove(name)
	if !found {
		return ErrNotFound
	}
	return err
}

// Names returns the node's own searchable names, in order.
func (n *Node) Names() (names []Name) {
	for _, name := range n.member.Tree.Names.All() {
		names = append(names, Name(name))
	}
	return names
}
