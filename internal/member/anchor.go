package member

import (
	"context"
	"slices"
	"time"

	"github.com/ringkad/ringkad/internal/task"
	"github.com/ringkad/ringkad/kbucket"
)

const (
	anchorEvery, anchorRest = time.Minute, 500 * time.Millisecond
	anchorsAtOnce           = 4
)

// keepAnchored keeps a connection to each of the few servers that the node
// expects, since datagrams make none. Through identify those tell it their
// leaving, and the address at which they see it; AutoNAT needs them too.
func (m *Member) keepAnchored(ctx context.Context) {
	// Until it has joined, every node expects the same few around its bootstrap peer.
	if m.Settled(ctx) != nil {
		return
	}
	for m.unanchored.Wait(ctx, anchorEvery) {
		loose := slices.DeleteFunc(slices.Concat(m.Entries.Servers.Expected(), m.DHT.Peers.Expected()), func(c *kbucket.Contact) bool { return !c.Datagrams() })
		task.Each(loose, anchorsAtOnce, func(c *kbucket.Contact) {
			_ = m.network.Dial(ctx, c) // requests find out about a dead one
		})
		task.Sleep(ctx, anchorRest)
	}
}
