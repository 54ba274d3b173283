package kad

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/ringkad/ringkad/internal/overlay"
	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/protocol"
)

const (
	// AnnounceEvery is the specification's interval, under half of a record's life.
	AnnounceEvery = 22 * time.Hour
	// An announcement that reached fewer than half of K servers is repeated after
	// firstRepeat and then at doubling intervals, as the swarm may be growing.
	firstRepeat = time.Minute
)

// announcement is ADD_PROVIDER, which has no reply, with the GET_PROVIDERS
// that confirms it right behind.
type announcement struct {
	key  string
	self *kbucket.Contact
}

func (announcement) Class() protocol.Class { return protocol.Changing }

func (a announcement) Frame(to protocol.Scope) []byte {
	add := protocol.KadMessage{Type: protocol.AddProvider, Key: a.key, Providers: []*kbucket.Contact{a.self}}
	get := protocol.KadMessage{Type: protocol.GetProviders, Key: a.key}
	return append(add.Frame(to), get.Frame(to)...)
}

// Announce tells the swarm, once, that this node provides key, and returns
// how many servers confirmed it.
func (d *DHT) Announce(ctx context.Context, key string) (int, error) {
	a := announcement{key, d.Network.Self()}
	if !a.self.Dialable() {
		return 0, cmp.Or(context.Cause(d.tasks.Context()), errors.New("this host has no address to announce: it must listen"))
	}
	stored, err := d.spread(ctx, key, func(ctx context.Context, c *kbucket.Contact) error {
		reply, err := d.exchange(ctx, c, a)
		if err == nil && !slices.ContainsFunc(reply.Providers, func(p *kbucket.Contact) bool { return p.ID() == d.self }) {
			return fmt.Errorf("%w: %s does not list us", overlay.ErrRefused, c.ID())
		}
		return err
	})
	if err != nil {
		return stored, err
	}
	return stored, d.ProvideLocally(key)
}

// ProvideLocally makes this node name itself when it is asked for providers of key.
func (d *DHT) ProvideLocally(key string) error {
	return d.Store.PutProvider(key, d.Network.Self(), d.Store.Now().Add(recordLife))
}

// Provide announces key now, and again for as long as the node runs.
func (d *DHT) Provide(ctx context.Context, key string) (stored int, err error) {
	err = d.announcing.Do(ctx, key, func() error {
		stored, err = d.provide(ctx, key, firstRepeat)
		return err
	})
	return stored, err
}

func (d *DHT) provide(ctx context.Context, key string, repeat time.Duration) (int, error) {
	stored, err := d.Announce(ctx, key)
	if err != nil {
		return stored, err
	}
	if 2*stored >= kbucket.K {
		repeat = AnnounceEvery
	}
	return stored, d.announcements.Put(key, repeat, binary.AppendVarint(nil, int64(min(2*repeat, AnnounceEvery))))
}

// Unprovide stops announcing key, and reports whether it was being announced.
// The protocol cannot withdraw a record: others keep it until it expires.
func (d *DHT) Unprovide(ctx context.Context, key string) (was bool, err error) {
	err = d.announcing.Do(ctx, key, func() error {
		_, was, err = d.announcements.Get(key)
		return errors.Join(err, d.announcements.Delete(key), d.Store.DeleteProvider(key, d.self))
	})
	return was, err
}

// Reannounce repeats announcements as they fall due, until ctx ends.
func (d *DHT) Reannounce(ctx context.Context) {
	d.announcements.Run(ctx, func(ctx context.Context, key string) error {
		return d.announcing.Do(ctx, key, func() error {
			payload, ok, err := d.announcements.Get(key)
			if ok {
				repeat, _ := binary.Varint(payload)
				_, err = d.provide(ctx, key, time.Duration(repeat))
			}
			return err
		})
	})
}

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
	local, err := d.providers(key, d.self)
	if err != nil || !offer(local) {
		return err
	}
	w, err := d.search(ctx, protocol.GetProviders, key, askFew, func(_ *walk, s step) bool {
		return s.From == nil || offer(s.Reply.Providers)
	})
	if len(dialable) > 0 {
		return err
	}
	return cmp.Or(err, d.miss(w))
}
