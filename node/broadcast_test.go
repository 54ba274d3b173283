package node_test

import (
	"context"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/libp2p/go-libp2p/core/host"
	"github.com/libp2p/go-libp2p/core/network"

	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/node"
	"github.com/ringkad/ringkad/protocol"
	"github.com/ringkad/ringkad/testnet"
)

// audience is the servers of a world, listening on the topic "news".
type audience struct {
	world
	mu    sync.Mutex
	heard map[string][]int
}

func (w world) audience(servers ...int) *audience {
	a := &audience{world: w, heard: map[string][]int{}}
	for _, i := range servers {
		messages, err := w.Node(i).Listen(w.t.Context(), "news")
		w.ok(err)
		go func() {
			for m, err := range messages {
				if err == nil {
					a.mu.Lock()
					a.heard[string(m.Data)] = append(a.heard[string(m.Data)], i)
					a.mu.Unlock()
				}
			}
		}()
	}
	return a
}

// expectHeard checks that exactly the given peers heard a message, once each.
func (a *audience) expectHeard(message string, want ...int) {
	a.t.Helper()
	synctest.Wait()
	a.mu.Lock()
	defer a.mu.Unlock()
	if got := slices.Sorted(slices.Values(a.heard[message])); !slices.Equal(got, want) {
		a.t.Fatalf("%.20q was heard by %v, want %v", message, got, want)
	}
}

func (w world) broadcast(i int, message, prefix string) (node.Reach, error) {
	return w.Node(i).Broadcast(w.t.Context(), "news", []byte(message), node.BroadcastOptions{Prefix: prefix})
}

func (w world) prefixOf(i, bits int) string {
	position := kbucket.PositionOf(string(w.Node(i).ID()))
	return position.Prefix(bits).String()
}

// withClient makes the last peer a client, and has another use only streams.
func withClient(peers int) testnet.Config {
	return testnet.Config{Peers: peers, Adjust: func(i int, c *node.Config) {
		if c.StreamsOnly, c.Uncoordinated = i == 1, true; i == peers-1 {
			c.Mode = node.Client
		}
	}}
}

func TestBroadcast(t *testing.T) {
	const client = 12
	simulate(t, withClient(client+1), func(w world) {
		servers := w.Live()[:client]
		a := w.audience(servers...)
		_, err := w.Node(client).Listen(w.t.Context(), "news")
		w.is(err, node.ErrNotServing)

		for _, c := range []struct {
			origin          int
			message, prefix string
		}{{0, "", ""}, {client, strings.Repeat("m", node.MaxMessage), ""}, {2, "half", "1"}, {client, "quarter", w.prefixOf(3, 2)}, {4, "one", w.prefixOf(5, 64)}} {
			want := slices.DeleteFunc(slices.Clone(servers), func(i int) bool { return w.prefixOf(i, len(c.prefix)) != c.prefix })
			reach, err := w.broadcast(c.origin, c.message, c.prefix)
			if a.expectHeard(c.message, want...); err != nil || !reach.Complete() || reach.Servers != len(want) || reach.Messages > len(want) {
				t.Errorf("prefix %q: %+v, %v; want %d servers", c.prefix, reach, err, len(want))
			}
		}
		_, err = w.broadcast(client, "nobody", strings.Repeat("0", 64))
		w.is(err, node.ErrNotFound)
		_, err = w.Node(0).Broadcast(w.t.Context(), "gossip", []byte("off topic"), node.BroadcastOptions{})
		w.ok(err)
		a.expectHeard("off topic")

		w.ok(w.Kill(0, 6, 7))
		reach, err := w.broadcast(2, "after a crash", "")
		if a.expectHeard("after a crash", w.Live()[:client-3]...); err != nil || reach.Servers != client-3 || reach.Complete() || reach.Coverage < 0.3 {
			t.Errorf("with 3 dead: %+v, %v", reach, err)
		}
		w.isolate(client)
		_, err = w.broadcast(client, "unheard", "")
		w.is(err, node.ErrIncomplete)
	})
}

func TestBroadcastOutlivesARelay(t *testing.T) {
	const client = 7
	simulate(t, withClient(client+1), func(w world) {
		a, order := w.audience(w.Live()[:client]...), w.byDistance(string(w.Node(client).ID()))
		relay := order[1] // the client's nearest server, which can answer it and reach no other
		w.net.Block(func(from, to int) bool { return from == relay && to != client })
		time.AfterFunc(1500*time.Millisecond, func() { w.Socket(relay).SetDown(true) })
		reach, err := w.broadcast(client, "m", "")
		if a.expectHeard("m", w.Live()[:client]...); err != nil || reach.Servers != client-1 {
			t.Errorf("got %+v, %v", reach, err)
		}
	})
}

func TestBroadcastLimits(t *testing.T) {
	simulate(t, testnet.Config{Peers: 1}, func(w world) {
		n, ctx := w.Node(0), w.t.Context()
		send := func(topic string, size int, prefix string) error {
			_, err := n.Broadcast(ctx, topic, make([]byte, size), node.BroadcastOptions{Prefix: prefix})
			return err
		}
		long := strings.Repeat("t", node.MaxTopic)
		_, listenErr := n.Listen(ctx, long+"t")
		for _, err := range []error{listenErr, send("", 0, ""), send(long+"t", 0, ""), send("a\nb", 0, ""), send("t", node.MaxMessage+1, ""), send("t", 0, "012")} {
			w.is(err, node.ErrInvalid)
		}
		messages, err := n.Listen(ctx, long)
		w.ok(err)
		for _, allowed := range []int{20, 2} {
			for range allowed {
				w.ok(send(long, 1, w.prefixOf(0, 3)))
			}
			w.is(send(long, 1, ""), node.ErrRateLimited)
			time.Sleep(time.Second)
		}
		for m, failure := range messages {
			if err = failure; err == nil && (m.Origin != n.ID() || m.Topic != long || m.Prefix != w.prefixOf(0, 3) || time.Since(m.Sent) != 2*time.Second) {
				t.Errorf("got %+v", m)
			}
			w.ok(w.Stop(0))
		}
		w.is(err, node.ErrClosed)
		w.is(send("t", 0, ""), node.ErrClosed)
	})
}

// errand sends server 0 a broadcast that a stranger has signed.
func (w world) errand(from host.Host, swarm protocol.Swarm, message string, sent time.Time, depth int) (protocol.TreeReply, error) {
	e, err := protocol.Errand{Kind: protocol.Broadcast, Topic: "news", Message: []byte(message), Sent: sent}.Sign(swarm, from.Peerstore().PrivKey(from.ID()))
	w.ok(err)
	frame, err := w.send(from, 0, protocol.DefaultSwarm.Tree(), protocol.TreeRequest{Errand: e, Depth: depth}.Frame(protocol.Public))
	if err != nil {
		return protocol.TreeReply{}, err
	}
	body, _, err := protocol.CutFrame(frame)
	w.ok(err)
	return protocol.DecodeTreeReply(body, protocol.Public)
}

func TestRelaysRefuseForgeriesReplaysAndFloods(t *testing.T) {
	simulate(t, testnet.Config{Peers: 3}, func(w world) {
		a, h, sent := w.audience(0, 1, 2), w.stranger(), time.Now()
		defer h.Close()
		if _, err := w.errand(h, "another swarm", "forged", sent, 0); err == nil {
			t.Error("a forgery was answered")
		}
		var reply protocol.TreeReply
		for _, depth := range []int{64, 0, 1, 0} {
			reply, _ = w.errand(h, protocol.DefaultSwarm, "repeated", sent, depth)
			time.Sleep(time.Second)
		}
		if reply.Tally.Servers != 3 || reply.Tally.Messages != 2 {
			t.Errorf("repeats came to %+v", reply)
		}
		for range 5 {
			time.Sleep(time.Minute)
			if reply, err := w.errand(h, protocol.DefaultSwarm, "repeated", sent, 0); err != nil || reply.Refusal != protocol.Stale {
				t.Errorf("a replay after %v: %+v, %v", time.Since(sent), reply, err)
			}
		}
		a.expectHeard("forged")
		a.expectHeard("repeated", 0, 1, 2)

		w.net.SetLink(testnet.Link{})
		taken := 0
		for i := range 50 {
			if reply, _ := w.errand(h, protocol.DefaultSwarm, "flood", time.Now().Add(time.Duration(i)), 64); reply.Refusal != protocol.Throttled {
				taken++
			}
		}
		if a.expectHeard("flood", make([]int, taken)...); taken < 40 || taken > 42 {
			t.Errorf("the relay took %d of a flood", taken)
		}
	})
}

func TestAServerWithoutTheTreeStaysInTheTable(t *testing.T) {
	simulate(t, testnet.Config{Peers: 1, Adjust: func(_ int, c *node.Config) { c.Uncoordinated = true }}, func(w world) {
		h := w.stranger()
		defer h.Close()
		h.SetStreamHandler(protocol.DefaultSwarm.Ring(), func(s network.Stream) {
			context.AfterFunc(w.t.Context(), func() { _ = s.Reset() })
		})
		w.ok(h.Connect(w.t.Context(), w.Node(0).AddrInfo()))
		time.Sleep(time.Second)
		reach, err := w.broadcast(0, "m", "")
		if w.is(err, node.ErrIncomplete); reach.Servers != 1 || w.Node(0).Status().Servers != 1 {
			t.Errorf("got %+v, and then %+v", reach, w.Node(0).Status())
		}
	})
}
