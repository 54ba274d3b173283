package kad

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/libp2p/go-libp2p/core/routing"

	"github.com/ringkad/ringkad/internal/lookup"
	"github.com/ringkad/ringkad/internal/overlay"
	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/protocol"
)

// PutValue stores a valid record here and, unless offline, on the closest servers.
func (d *DHT) PutValue(ctx context.Context, r protocol.Record, offline bool) error {
	r.Value = slices.Clone(r.Value) // late writes outlive the call
	if err := d.keepRecord(d.Store.Access, r, d.self); err != nil || offline {
		return err
	}
	_, err := d.spread(ctx, r.Key, d.put(r))
	return err
}

func (d *DHT) put(r protocol.Record) writeFunc {
	request := &protocol.KadMessage{Type: protocol.PutValue, Key: r.Key, Record: &r}
	return func(ctx context.Context, c *kbucket.Contact) error {
		reply, err := d.exchange(ctx, c, request)
		if err == nil && (reply.Record == nil || !bytes.Equal(reply.Record.Value, r.Value)) {
			return fmt.Errorf("%w: %s echoed another value", overlay.ErrRefused, c.ID())
		}
		return err
	}
}

// SearchValue hands ever better valid values of key to found. Afterwards it
// sends the best to those of the closest servers that lack it.
func (d *DHT) SearchValue(ctx context.Context, key string, offline bool, found func([]byte)) error {
	var best *protocol.Record
	offer := func(r *protocol.Record) {
		if r == nil || r.Key != key || best != nil && bytes.Equal(r.Value, best.Value) {
			return
		}
		// Servers hand out records without checking them again.
		if d.Validators.Validate(key, r.Value) == nil && (best == nil || d.beats(key, r.Value, best.Value)) {
			best = r
			found(slices.Clone(r.Value))
		}
	}
	// A public key proves itself, and there is only one.
	final := func() bool { return best != nil && strings.HasPrefix(key, "/pk/") }

	local, err := d.Store.Record(key)
	if offer(local); err != nil || final() || offline && best != nil {
		return err
	} else if offline {
		return routing.ErrNotFound
	}
	held := map[*lookup.Candidate]*protocol.Record{}
	w, err := d.search(ctx, protocol.GetValue, key, aim{widening: lookup.Surveying}, func(_ *walk, s step) bool {
		if s.From != nil {
			held[s.From] = s.Reply.Record
			offer(s.Reply.Record)
		}
		return !final()
	})
	switch {
	case best == nil:
		return cmp.Or(err, d.miss(w))
	case errors.Is(err, overlay.ErrCutOff):
		return nil // what we hold is still valid
	case err == nil && w.Done():
		for _, c := range w.Front() {
			if held[c] == nil || !bytes.Equal(held[c].Value, best.Value) {
				// A correction is a courtesy; the read has succeeded without it.
				d.tasks.Go(func(ctx context.Context) { _ = d.send(ctx, c.Contact, d.put(*best)) })
			}
		}
	}
	return err
}
