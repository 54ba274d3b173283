package kad

import (
	"cmp"
	"context"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/ringkad/ringkad/internal/lookup"
	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/protocol"
)

// FindProviders hands each provider of key to found, until that returns false.
// A provider that came without addresses is handed over again if they turn up.
// It returns routing.ErrNotFound if the closest servers know of none.
func (d *DHT) FindProviders(ctx context.Context, key string, found func(*kbucket.Contact) bool) error {
	dialable := map[peer.ID]bool{}
	offer := func(providers []*kbucket.Contact) bool {
		for _, c := range providers {
			if had, seen := dialable[c.ID()]; !seen || !had && c.Dialable() {
				if dialable[c.ID()] = c.Dialable(); !found(c) {
					return false
				}
			}
		}
		return true
	}
	local, err := d.providers(d.Store.Access, key, d.self)
	if err != nil || !offer(local) {
		return err
	}
	w, err := d.search(ctx, protocol.GetProviders, key, aim{askFew, lookup.Surveying}, func(_ *walk, s step) bool {
		return s.From == nil || offer(s.Reply.Providers)
	})
	if len(dialable) > 0 {
		return err
	}
	return cmp.Or(err, d.miss(w))
}
