package storage

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/ringkad/ringkad/internal/bubble"
	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/protocol"
)

// sized makes entries that cost the same, each under a key of its own.
type sized struct {
	t    *testing.T
	made int
}

func (z *sized) next() *protocol.Entry {
	z.made++
	return entry(z.t, byte(z.made), fmt.Sprintf("%04d", z.made), 1, time.Hour, 1000)
}

func (z *sized) cost() int64 {
	e := z.next()
	return row{owner: e.Publisher, payload: encodeEntry(e)}.cost(entrySpace + string(e.Address()))
}

// flood returns how many entries a source gets stored, under many publishers.
func (z *sized) flood(s *Store, from Source) (stored int) {
	z.t.Helper()
	for ; ; stored++ {
		if err := s.PutEach([]Arrival{{z.next(), from}})[0]; err != nil {
			is(z.t, err, ErrSubnetQuota)
			return stored
		}
	}
}

func TestSubnetsShareTheLastQuarterAcrossRestarts(t *testing.T) {
	onBothEngines(t, func(t *testing.T, config Config) {
		z := &sized{t: t}
		config.Quota = 128 * z.cost()
		s := open(t, config)
		defer func() { ok(t, s.Close()) }()
		first := z.flood(s, Source{Subnet: 300})
		if config.Dir != "" {
			ok(t, s.Close())
			s = open(t, config)
		}
		if got := []int{first, z.flood(s, Source{Subnet: 300}), z.flood(s, Source{Subnet: 301})}; !slices.Equal(got, []int{96, 0, 2}) {
			t.Fatal("the subnets stored", got)
		}
		is(t, s.From(300).PutProvider(kbucket.NewContact("p", nil), time.Now().Add(time.Hour), "k"), ErrSubnetQuota)
		is(t, s.From(300).PutRecord(protocol.Record{Key: "k"}, "p", time.Now().Add(time.Hour), nil), ErrSubnetQuota)
		for range 30 {
			ok(t, s.PutEntries(z.next()))
		}
		if err := s.PutEntries(z.next()); !errors.Is(err, ErrQuota) || s.Bytes() != config.Quota {
			t.Fatalf("got %v at %d of %d bytes", err, s.Bytes(), config.Quota)
		}
		time.Sleep(time.Hour + 2*sweepLag)
		if again := z.flood(s, Source{Subnet: 300}); again != 96 {
			t.Fatalf("after expiry the subnet stored %d", again)
		}
	})
}

func TestCopiesUnderAnyNameLeaveAnEighthForWriters(t *testing.T) {
	z := &sized{t: t}
	s := open(t, Config{Quota: 128 * z.cost()})
	defer s.Close()
	copies := 0
	for subnet := range kbucket.Subnet(40) {
		copies += z.flood(s, Source{300 + subnet, true})
	}
	if written := z.flood(s, Source{Subnet: 300}); copies != 112 || written == 0 {
		t.Fatalf("%d were copied, and then %d written", copies, written)
	}
}

func TestOnlyGrowthMovesARowToAnotherShare(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		z := &sized{t: t}
		s := open(t, Config{Quota: 64 * z.cost()})
		defer s.Close()
		put := func(sequence uint64, size int, from kbucket.Subnet) (kbucket.Subnet, error) {
			e, held := entry(t, 0, "k", sequence, time.Hour, size), kbucket.NoSubnet
			err := s.PutEach([]Arrival{{e, Source{Subnet: from}}})[0]
			ok(t, s.Stamps(e.Address().Position().Prefix(64), "", func(s protocol.Stamp) bool {
				held = s.Origin
				return false
			}))
			return held, err
		}
		z.flood(s, Source{Subnet: 300})
		for i, step := range []struct {
			size       int
			from, want kbucket.Subnet
			err        error
		}{{10, 301, 301, nil}, {10, 300, 301, nil}, {11, 300, 301, ErrSubnetQuota}, {11, 302, 302, nil}, {0, 300, 302, nil}} {
			if held, err := put(uint64(1+i), step.size, step.from); held != step.want || !errors.Is(err, step.err) {
				t.Fatalf("step %d: the row is subnet %d's, %v", i, held, err)
			}
		}
	})
}

func TestASmallDiskIsSharedLikeAQuota(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		s, m := metered(t)
		z := &sized{t: t}
		for range 60 {
			ok(t, s.PutEach([]Arrival{{z.next(), Source{Subnet: 300}}})[0])
		}
		m.room.Store(s.Room().Reserve + 10*z.cost())
		if z.flood(s, Source{Subnet: 300}) != 0 || z.flood(s, Source{Subnet: 301}) != 1 {
			t.Fatal("the disk's last room was not rationed")
		}
	})
}

func TestPublisherQuotaAndDiskMarginsAreExact(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		z := &sized{t: t}
		cost := z.cost()
		for quota, want := range map[int64]error{cost: nil, cost - 1: ErrPublisherQuota} {
			s := open(t, Config{PublisherQuota: quota})
			is(t, s.PutEntries(z.next()), want)
			ok(t, s.Close())
		}
		s, m := metered(t)
		for over, want := range []error{nil, ErrDiskFull} {
			m.room.Store(64<<20 + s.Bytes()/16 - int64(over))
			is(t, s.PutEntries(z.next()), want)
			m.room.Store(24<<20 - int64(over))
			is(t, s.Notebook("n").Put("name", nil), want)
		}
	})
}

func TestEntriesByAgreesWithFilteringAll(t *testing.T) {
	onBothEngines(t, func(t *testing.T, config Config) {
		s, random := open(t, config), rand.New(rand.NewPCG(3, 3))
		defer s.Close()
		subkeys := []string{"", "\x00", "\x00\x00", "a", "a\x00", "ab", "b", "\xff\xff"}
		var all []*protocol.Entry
		for range 150 {
			end := time.Now().Add(time.Duration(1+random.IntN(3)) * time.Hour)
			h := protocol.Header{Kind: protocol.Value, Key: fmt.Sprint(random.IntN(2)), Subkey: subkeys[random.IntN(len(subkeys))], Sequence: 1, Expires: end, KeepUntil: end}
			if random.IntN(3) == 0 {
				h.Kind, h.Writer = protocol.Counter, fmt.Sprintf("%08d", random.IntN(2))
			}
			e, err := protocol.Sign(protocol.DefaultSwarm, publisher(byte(random.IntN(3))), h, nil)
			ok(t, err)
			all = append(all, e)
		}
		ok(t, s.PutEntries(all...))
		time.Sleep(time.Hour + 2*sweepLag)
		for range 1000 {
			last, most := all[random.IntN(len(all))], 1+random.IntN(12)
			call := protocol.Read{Key: last.Key, Publisher: last.Publisher, Span: &protocol.Span{
				From: subkeys[random.IntN(4)], To: subkeys[random.IntN(len(subkeys))], Reverse: random.IntN(2) == 0,
			}}
			if random.IntN(2) == 0 {
				call.After = last.Address()
			}
			var got, want []protocol.Address
			ok(t, s.Entries(call.Interval(), func(e *protocol.Entry) bool {
				if e.Publisher == call.Publisher {
					want = append(want, e.Address())
				}
				return len(want) < most
			}))
			ok(t, s.EntriesBy(call.Publisher, call.Interval(), func(e *protocol.Entry) bool {
				got = append(got, e.Address())
				return len(got) < most
			}))
			if !slices.Equal(got, want) {
				t.Fatalf("%+v: got %d entries, want %d", call.Span, len(got), len(want))
			}
		}
		time.Sleep(3 * time.Hour)
		ok(t, s.view(func(v snapshot) error {
			return v.scan(indexSpace, "", func(key string, _ []byte) error { return fmt.Errorf("%q outlived its entry", key) })
		}))
	})
}

func provider(i int) *kbucket.Contact {
	id, _ := peer.IDFromPrivateKey(publisher(byte(i)))
	return kbucket.NewContact(id, nil)
}

func TestCrowdedSubnetsHideNoProvider(t *testing.T) {
	s := open(t, Config{})
	defer s.Close()
	subnets, added := map[peer.ID]kbucket.Subnet{}, 0
	for subnet, crowd := range map[kbucket.Subnet]int{300: 100, 301: providersPerSubnet + 1, 302: providersPerSubnet, 303: 1, kbucket.NoSubnet: 20} {
		for range crowd {
			added++
			subnets[provider(added).ID()] = subnet
			ok(t, s.From(subnet).PutProvider(provider(added), time.Now().Add(time.Hour), "k"))
		}
	}
	seen := map[peer.ID]bool{}
	for range 3000 {
		providers, err := s.Providers("k", "", 70)
		ok(t, err)
		listed := map[kbucket.Subnet]int{}
		for _, c := range providers {
			listed[subnets[c.ID()]]++
			seen[c.ID()] = true
		}
		if got := fmt.Sprint(listed); got != "map[0:20 300:16 301:16 302:16 303:1]" {
			t.Fatal(got)
		}
	}
	for _, limit := range []int{68, 69} {
		if providers, _ := s.Providers("k", "", limit); len(providers) != limit || len(seen) != added {
			t.Fatalf("%d were listed of %d, and %d of %d ever", len(providers), limit, len(seen), added)
		}
	}
}

func TestAProviderThatMovedIsListedOnceAtItsNewAddress(t *testing.T) {
	s := open(t, Config{})
	defer s.Close()
	ok(t, s.From(300).PutProvider(provider(1), time.Now().Add(time.Hour), "k"))
	ok(t, s.From(301).PutProvider(provider(1).WithDatagrams(true), time.Now().Add(2*time.Hour), "k"))
	for range 20 {
		if providers, err := s.Providers("k", "", 10); err != nil || len(providers) != 1 || !providers[0].Datagrams() {
			t.Fatal(providers, err)
		}
	}
}
