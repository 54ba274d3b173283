package kad

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/ringkad/ringkad/internal/overlay"
	"github.com/ringkad/ringkad/internal/schedule"
	"github.com/ringkad/ringkad/internal/task"
	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/protocol"
)

const (
	// AnnounceEvery is the specification's interval, under half of a record's life.
	AnnounceEvery = 22 * time.Hour
	// An announcement that reached fewer than half of K servers is repeated after
	// firstRepeat and then at doubling intervals, as the swarm may be growing.
	firstRepeat = time.Minute

	// AnnouncementsAtOnce is how many keys are best announced together. Each server
	// is then called once for all of them.
	AnnouncementsAtOnce = 1 << 17
	// A server gets messageKeys keys in a row before it must confirm, on each of
	// up to streamsAtOnce streams.
	messageKeys, streamsAtOnce = 1024, 4
	walksAtOnce                = 16
)

// announcement is an ADD_PROVIDER for each key, which has no reply, with the
// GET_PROVIDERS that confirms them right behind: a server takes a stream's requests
// in order, and resets it if it refuses one.
type announcement struct {
	keys []string
	self *kbucket.Contact
}

func (a announcement) Class() protocol.Class {
	if len(a.keys) > 1 {
		return protocol.Bulk
	}
	return protocol.Changing
}

func (a announcement) Frame(to protocol.Scope) (frames []byte) {
	m := protocol.KadMessage{Type: protocol.AddProvider, Providers: []*kbucket.Contact{a.self}}
	for _, m.Key = range a.keys {
		frames = append(frames, m.Frame(to)...)
	}
	m.Type, m.Providers = protocol.GetProviders, nil
	return append(frames, m.Frame(to)...)
}

// tell returns the peers that c names, once it has confirmed a.
func (d *DHT) tell(ctx context.Context, c *kbucket.Contact, a announcement) ([]*kbucket.Contact, error) {
	reply, err := d.exchange(ctx, c, a)
	if err != nil {
		return nil, refusal(c, err)
	} else if !slices.ContainsFunc(reply.Providers, func(p *kbucket.Contact) bool { return p.ID() == d.self }) {
		return nil, fmt.Errorf("%w: %s does not list us", overlay.ErrRefused, c.ID())
	}
	return reply.Closer, nil
}

// Announced is how the announcement of one key went.
type Announced struct {
	Copies int // servers that confirmed
	Err    error
}

// Announce tells the swarm, once, that this node provides some distinct keys.
func (d *DHT) Announce(ctx context.Context, keys ...string) []Announced {
	self, results := d.Network.Self(), make([]Announced, len(keys))
	if !self.Dialable() {
		return failAll(results, cmp.Or(context.Cause(d.tasks.Context()), errors.New("this host has no address to announce: it must listen")))
	}
	if len(keys) >= overlay.DealFrom {
		d.announceTogether(ctx, keys, self, results)
	}
	var left []int
	for i := range keys {
		if results[i].Copies == 0 {
			left = append(left, i)
		}
	}
	var cutOff overlay.CutOffLatch
	task.Each(left, walksAtOnce, func(i int) {
		r := &results[i]
		if r.Err = cutOff.Err(); r.Err != nil {
			return
		}
		r.Copies, r.Err = d.spread(ctx, keys[i], func(ctx context.Context, c *kbucket.Contact) error {
			_, err := d.tell(ctx, c, announcement{keys[i : i+1], self})
			return err
		})
		cutOff.Note(r.Err)
	})
	var announced []string
	for i, r := range results {
		if r.Err == nil {
			announced = append(announced, keys[i])
		}
	}
	return failAll(results, d.ProvideLocally(announced...))
}

func failAll(results []Announced, err error) []Announced {
	for i := range results {
		results[i].Err = cmp.Or(results[i].Err, err)
	}
	return results
}

// announceTogether leaves no copies for a key that needs a walk of its own.
func (d *DHT) announceTogether(ctx context.Context, keys []string, self *kbucket.Contact, results []Announced) {
	type told struct {
		around []*kbucket.Contact
		err    error
	}
	for i, servers := range overlay.Deal(ctx, d.Peers, overlay.Consignment[struct{}]{
		Keys: keys, Width: kbucket.K,
		Send: func(ctx context.Context, to *kbucket.Contact, items []int, _ func(int) bool) ([]struct{}, []*kbucket.Contact, error) {
			var all told
			for _, t := range task.Map(slices.Collect(slices.Chunk(items, messageKeys)), streamsAtOnce, func(items []int) (t told) {
				a := announcement{make([]string, len(items)), self}
				for i, item := range items {
					a.keys[i] = keys[item]
				}
				t.around, t.err = d.tell(ctx, to, a)
				return t
			}) {
				if all = t; t.err != nil {
					return nil, nil, t.err
				}
			}
			return make([]struct{}, len(items)), all.around, nil
		},
	}) {
		confirmed := len(slices.DeleteFunc(servers, func(a overlay.Answer[struct{}]) bool { return !a.OK }))
		if confirmed == kbucket.K || d.Peers.Shortfall(confirmed, d.Serving.Load()) == nil {
			results[i].Copies = confirmed
		}
	}
}

// ProvideLocally makes this node name itself when it is asked for providers of some keys.
func (d *DHT) ProvideLocally(keys ...string) error {
	return d.Store.PutProvider(d.Network.Self(), d.Store.Now().Add(RecordLife), keys...)
}

// Provide announces some keys now, and again for as long as the node runs.
func (d *DHT) Provide(ctx context.Context, keys ...string) []Announced {
	distinct := slices.Compact(slices.Sorted(slices.Values(keys)))
	outcomes, results := make([]Announced, len(distinct)), make([]Announced, len(keys))
	failAll(outcomes, d.announcing.DoAll(ctx, distinct, func() error {
		copy(outcomes, d.provide(ctx, distinct, func(string) time.Duration { return firstRepeat }))
		return nil
	}))
	for i, key := range keys {
		j, _ := slices.BinarySearch(distinct, key)
		results[i] = outcomes[j]
	}
	return results
}

func (d *DHT) provide(ctx context.Context, keys []string, repeatAfter func(key string) time.Duration) []Announced {
	var jobs []schedule.Job
	results := d.Announce(ctx, keys...)
	for i, r := range results {
		repeat := repeatAfter(keys[i])
		if 2*r.Copies >= kbucket.K {
			repeat = AnnounceEvery
		}
		if r.Err == nil {
			jobs = append(jobs, schedule.Job{Name: keys[i], Wait: repeat, Payload: binary.AppendVarint(nil, int64(min(2*repeat, AnnounceEvery)))})
		}
	}
	return failAll(results, d.announcements.Put(jobs...))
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
	d.announcements.Run(ctx, AnnouncementsAtOnce, func(ctx context.Context, keys []string) error {
		return d.announcing.DoAll(ctx, keys, func() (err error) { // they come in order
			repeats := map[string]time.Duration{}
			for _, key := range keys {
				payload, ok, getErr := d.announcements.Get(key)
				if err = cmp.Or(err, getErr); ok {
					repeat, _ := binary.Varint(payload)
					repeats[key] = time.Duration(repeat)
				}
			}
			for _, r := range d.provide(ctx, slices.Collect(maps.Keys(repeats)), func(key string) time.Duration { return repeats[key] }) {
				err = cmp.Or(err, r.Err)
			}
			return err
		})
	})
}
