package storage

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/libp2p/go-libp2p/core/crypto"
	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/ringkad/ringkad/internal/bubble"
	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/protocol"
)

func ok(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func is(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got %v, want %v", err, want)
	}
}

func open(t *testing.T, config Config) *Store {
	t.Helper()
	s, err := Open(config)
	ok(t, err)
	return s
}

func publisher(n byte) crypto.PrivKey {
	key, _, _ := crypto.GenerateEd25519Key(rand.NewChaCha8([32]byte{n}))
	return key
}

func entry(t *testing.T, by byte, key string, sequence uint64, life time.Duration, valueBytes int) *protocol.Entry {
	t.Helper()
	end := time.Now().Add(life)
	header := protocol.Header{Kind: protocol.Value, Key: key, Sequence: sequence, Expires: end, KeepUntil: end}
	e, err := protocol.Sign(protocol.DefaultSwarm, publisher(by), header, make([]byte, valueBytes))
	ok(t, err)
	return e
}

func onBothEngines(t *testing.T, test func(t *testing.T, config Config)) {
	t.Helper()
	for name, dir := range map[string]string{"memory": "", "disk": t.TempDir()} {
		t.Run(name, func(t *testing.T) { bubble.Test(t, func(t *testing.T) { test(t, Config{Dir: dir}) }) })
	}
}

func TestStoreFollowsAModel(t *testing.T) {
	onBothEngines(t, func(t *testing.T, config Config) {
		s, random := open(t, config), rand.New(rand.NewPCG(7, 7))
		defer func() { ok(t, s.Close()) }()
		model := map[protocol.Address]*protocol.Entry{}
		for round := range 30 {
			var entries []*protocol.Entry
			for range 60 {
				e := entry(t, byte(random.IntN(3)), fmt.Sprint(random.IntN(200)), 1+random.Uint64N(5), time.Duration(1+random.IntN(40))*time.Second, random.IntN(30)*random.IntN(2000))
				if entries = append(entries, e); e.Version().Compare(model[e.Address()].Version()) > 0 {
					model[e.Address()] = e
				}
			}
			ok(t, s.PutEntries(entries...))
			if round%10 == 5 && config.Dir != "" {
				ok(t, s.Close())
				s = open(t, config)
			}
			time.Sleep(3*time.Second + sweepLag/2)
			maps.DeleteFunc(model, func(_ protocol.Address, e *protocol.Entry) bool { return !time.Now().Before(e.KeepUntil) })
			var held []protocol.Address
			ok(t, s.Entries(protocol.Interval{}, func(e *protocol.Entry) bool {
				held = append(held, e.Address())
				return e.Version() == model[e.Address()].Version()
			}))
			if !slices.Equal(held, slices.Sorted(maps.Keys(model))) {
				t.Fatalf("round %d: holds %d entries, want %d", round, len(held), len(model))
			}
			ok(t, s.commit(func(b *batch) error { b.sweep(); return nil }))
			checkFingerprints(t, s, model, entries[0].Address().Position())
		}
		time.Sleep(time.Minute)
		ok(t, s.view(func(v snapshot) error {
			return v.scan("", "", func(key string, _ []byte) error {
				if key == commitsKey {
					return nil
				}
				return fmt.Errorf("key %q outlived every entry", key)
			})
		}))
	})
}

func checkFingerprints(t *testing.T, s *Store, model map[protocol.Address]*protocol.Entry, around *kbucket.Position) {
	t.Helper()
	for _, length := range []int{0, 1, 5, 8, 9, 16, 17, 64} {
		var want protocol.Fingerprint
		for address, e := range model {
			if around.Prefix(length).Contains(address.Position()) {
				want = want.Plus(e.Version().Digest.Fingerprint())
			}
		}
		if got, err := s.Fingerprints(around.Prefix(length)); err != nil || got[0] != want {
			t.Fatalf("the fingerprint of %d bits counts %d, want %d; %v", length, got[0].Count, want.Count, err)
		}
	}
}

func TestExpiryIsExact(t *testing.T) {
	onBothEngines(t, func(t *testing.T, config Config) {
		s := open(t, config)
		defer s.Close()
		const life = 1500 * time.Millisecond
		e := entry(t, 0, "k", 1, life, 1)
		ok(t, errors.Join(s.PutEntries(e), s.PutRecord(protocol.Record{Key: "k"}, "p", e.KeepUntil, nil), s.PutProvider(kbucket.NewContact(e.Publisher, nil), e.KeepUntil, "k")))
		for _, step := range []struct {
			wait time.Duration
			kept bool
		}{{life - 1, true}, {1, false}} {
			time.Sleep(step.wait)
			held, _ := s.Entry(e.Address())
			record, _ := s.Record("k")
			providers, _ := s.Providers("k", "", 1)
			if (held != nil) != step.kept || (record != nil) != step.kept || (len(providers) == 1) != step.kept {
				t.Fatalf("got %v, %v, %v; want kept %v", held, record, providers, step.kept)
			}
		}
		is(t, s.PutEntries(e), ErrExpired)
	})
}

func TestQuotas(t *testing.T) {
	onBothEngines(t, func(t *testing.T, config Config) {
		config.Quota, config.PublisherQuota = 35_000, 25_000
		s := open(t, config)
		defer s.Close()
		put := func(by byte, key string, sequence uint64, size int) error {
			return s.PutEntries(entry(t, by, key, sequence, time.Minute, size))
		}
		ok(t, errors.Join(put(0, "a", 1, 10_000), put(0, "b", 1, 10_000)))
		is(t, put(0, "c", 1, 10_000), ErrQuota)
		ok(t, put(1, "a", 1, 10_000))
		is(t, put(1, "b", 1, 10_000), ErrQuota)
		ok(t, errors.Join(put(0, "a", 2, 10_000), put(0, "b", 2, 0), put(1, "b", 1, 10_000)))
		time.Sleep(2 * time.Minute)
		if s.Bytes() != 0 {
			t.Fatalf("%d bytes are still counted", s.Bytes())
		}
	})
}

// meter is an engine whose commits take time and whose disk can fill.
type meter struct {
	engine
	commits, room atomic.Int64
}

func (m *meter) free() (int64, error) { return m.room.Load(), nil }

func (m *meter) update(f func(transaction) error) error {
	m.commits.Add(1)
	time.Sleep(time.Millisecond)
	return m.engine.update(f)
}

func metered(t *testing.T) (*Store, *meter) {
	t.Helper()
	m := &meter{engine: newMemory()}
	m.room.Store(1 << 40)
	s, err := start(Config{}, m, nil)
	ok(t, err)
	t.Cleanup(func() { ok(t, s.Close()) })
	return s, m
}

func TestWaitingWritesShareACommit(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		s, m := metered(t)
		var writers sync.WaitGroup
		for i := range 64 {
			e := entry(t, 0, fmt.Sprint(i), 1, time.Hour, 10)
			writers.Go(func() {
				err := s.PutEntries(e)
				if held, _ := s.Entry(e.Address()); err != nil || held == nil {
					t.Errorf("a write returned before its commit: %v", err)
				}
			})
		}
		if writers.Wait(); m.commits.Load() > 3 {
			t.Fatalf("64 writes took %d commits", m.commits.Load())
		}
	})
}

func TestFillingDiskRefusesGrowthFirst(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		s, m := metered(t)
		ok(t, s.PutEntries(entry(t, 0, "a", 1, time.Hour, 100)))
		m.room.Store(diskReserve - 1)
		is(t, s.PutEntries(entry(t, 0, "b", 1, time.Hour, 100)), ErrDiskFull)
		ok(t, s.PutEntries(entry(t, 0, "a", 2, time.Hour, 50)))
		m.room.Store(diskFloor - 1)
		is(t, s.PutEntries(entry(t, 0, "a", 3, time.Hour, 0)), ErrDiskFull)
		if held, err := s.Entry(entry(t, 0, "a", 1, 0, 0).Address()); err != nil || held.Sequence != 2 {
			t.Fatal(held, err)
		}
	})
}

func TestEveryProviderOfACrowdGetsItsTurn(t *testing.T) {
	s := open(t, Config{})
	defer s.Close()
	var asker peer.ID
	for i := range 10 {
		asker, _ = peer.IDFromPrivateKey(publisher(byte(i)))
		ok(t, s.PutProvider(kbucket.NewContact(asker, nil), time.Now().Add(time.Hour), "k"))
	}
	seen := map[peer.ID]bool{}
	for range 2000 {
		providers, err := s.Providers("k", asker, 6)
		if err != nil || len(providers) != 6 || providers[0].ID() != asker {
			t.Fatalf("got %d providers, %v; want 6, the asker first", len(providers), err)
		}
		for _, c := range providers {
			seen[c.ID()] = true
		}
	}
	if len(seen) != 10 {
		t.Fatalf("only %d of 10 were ever listed", len(seen))
	}
}

func TestNotebookPagesThroughMatches(t *testing.T) {
	s := open(t, Config{})
	defer s.Close()
	notes := s.Notebook("a")
	for i := range 600 {
		ok(t, errors.Join(notes.Put(fmt.Sprint(i), []byte{byte(i % 2)}), s.Notebook("ab").Put(fmt.Sprint(i), []byte{1})))
	}
	handled := 0
	ok(t, notes.Each(func(value []byte) bool { return value[0] == 1 }, func(page []Note) bool {
		for _, note := range page {
			ok(t, notes.Delete(note.Name))
			handled++
		}
		return true
	}))
	if gone, _ := notes.Get("1"); handled != 300 || gone != nil {
		t.Fatalf("handled %d notes, want 300", handled)
	}
}
