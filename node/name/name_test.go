package name_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/ipfs/boxo/ipns"
	"github.com/ipfs/boxo/path"
	"github.com/libp2p/go-libp2p/core/crypto"
	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/ringkad/ringkad/internal/bubble"
	"github.com/ringkad/ringkad/node"
	"github.com/ringkad/ringkad/node/name"
	"github.com/ringkad/ringkad/testnet"
)

const root = "/ipfs/bafkreifjjcie6lypi6ny7amxnfftagclbuxndqonfipmb64f2km2devei4/"

// world is a server, and two clients of which the first has a data folder.
type world struct {
	*testnet.Swarm
	t     *testing.T
	names []*name.Service
	team  crypto.PrivKey
}

func simulate(t *testing.T, script func(w *world)) {
	t.Helper()
	t.Parallel()
	dir := t.TempDir()
	bubble.Test(t, func(t *testing.T) {
		network := testnet.NewSimnet(testnet.Link{MinRTT: 20 * time.Millisecond, MaxRTT: 40 * time.Millisecond})
		defer network.Close()
		swarm, err := testnet.Start(t.Context(), testnet.Config{Peers: 3, Network: network, Adjust: func(i int, c *node.Config) {
			if i > 0 {
				c.Mode = node.Client
			}
			if i == 1 {
				c.DataDir = dir
			}
		}})
		w := &world{Swarm: swarm, t: t}
		w.ok(err)
		defer swarm.Close()
		for i := range 3 {
			w.names = append(w.names, name.New(swarm.Node(i), name.Config{}))
			defer func() { w.names[i].Close() }()
		}
		w.team, _, err = crypto.GenerateEd25519Key(nil)
		w.ok(err)
		script(w)
	})
}

func (w *world) ok(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) path(file string) path.Path {
	p, err := path.NewPath(root + file)
	w.ok(err)
	return p
}

func (w *world) publish(i int, file string, key crypto.PrivKey) name.Record {
	w.t.Helper()
	r, err := w.names[i].Publish(w.t.Context(), w.path(file), name.Options{Key: key, Lifetime: name.MinLifetime})
	w.ok(err)
	return r
}

// expect takes "" for no record.
func (w *world) expect(n ipns.Name, file string) name.Record {
	w.t.Helper()
	r, err := w.names[0].Resolve(w.t.Context(), n)
	if file == "" && !errors.Is(err, node.ErrNotFound) || file != "" && (err != nil || r.Value.String() != root+file) {
		w.t.Fatalf("got %v, %v; want %q", r, err, file)
	}
	return r
}

// away stops peer 1 for d, and gives it time for what is due.
func (w *world) away(d time.Duration) {
	w.t.Helper()
	w.names[1].Close()
	w.ok(w.Stop(1))
	time.Sleep(d)
	w.ok(w.Restart(w.t.Context(), 1))
	w.names[1] = name.New(w.Node(1), name.Config{})
	time.Sleep(10 * time.Second)
}

func TestNameIsRepublishedAcrossRestartsUntilItIsStopped(t *testing.T) {
	simulate(t, func(w *world) {
		own, shared := w.publish(1, "own", nil), w.publish(1, "shared", w.team)
		w.away(time.Minute)
		time.Sleep(2 * name.MinLifetime)
		if w.expect(own.Name, "own").Sequence != own.Sequence {
			w.t.Fatal("republishing changed the sequence")
		}
		w.expect(shared.Name, "shared")

		// A teammate may have published and gone meanwhile.
		w.away(2 * name.MinLifetime)
		w.expect(own.Name, "own")
		w.expect(shared.Name, "")

		_, err := w.names[1].Stop(w.t.Context(), nil)
		w.ok(err)
		time.Sleep(name.MinLifetime)
		w.expect(own.Name, "")
	})
}

func TestTheLatestPublisherWinsAndTheOtherGivesWay(t *testing.T) {
	simulate(t, func(w *world) {
		first := w.publish(1, "first", w.team)
		w.publish(2, "second", w.team)
		time.Sleep(name.MinLifetime)
		w.expect(first.Name, "second")
		if _, err := w.names[1].Stop(w.t.Context(), w.team); !errors.Is(err, node.ErrNotFound) {
			w.t.Fatal("the first still republishes:", err)
		}
	})
}

func TestSequenceRisesAboveAClockThatWasAhead(t *testing.T) {
	simulate(t, func(w *world) {
		const ahead = 1 << 60
		id, _ := peer.IDFromPrivateKey(w.team)
		record, _ := ipns.NewRecord(w.team, w.path("ahead"), ahead, time.Now().Add(time.Minute), 0)
		signed, _ := ipns.MarshalRecord(record)
		w.ok(w.Node(2).PutValue(w.t.Context(), string(ipns.NameFromPeer(id).RoutingKey()), signed))
		second := w.publish(1, "second", w.team)

		// Only the node's own note is left to say how high it was.
		w.names[1].Close()
		time.Sleep(name.MinLifetime)
		w.expect(second.Name, "")
		if third := w.publish(1, "third", w.team); second.Sequence != ahead+1 || third.Sequence != ahead+2 {
			w.t.Fatal(second, third)
		}
	})
}

func TestBadArgumentsPublishNothing(t *testing.T) {
	simulate(t, func(w *world) {
		first := w.publish(2, "first", nil)
		for file, options := range map[string]name.Options{"brief": {Lifetime: time.Second}, "stale": {TTL: -1}, strings.Repeat("long", 3000): {}} {
			if _, err := w.names[2].Publish(w.t.Context(), w.path(file), options); !errors.Is(err, node.ErrInvalid) {
				w.t.Errorf("%.9s: %v", file, err)
			}
		}
		time.Sleep(name.MinLifetime)
		w.expect(first.Name, "first")
	})
}
