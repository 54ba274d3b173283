package node_test

import (
	"bufio"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/libp2p/go-libp2p"
	"github.com/libp2p/go-libp2p/core/crypto"
	"github.com/libp2p/go-libp2p/core/host"
	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/node"
	"github.com/ringkad/ringkad/protocol"
	"github.com/ringkad/ringkad/testnet"
)

// junk is an entry under a fresh publishing key.
func (w world) junk(key, subkey string, size int) protocol.Write {
	signer, _, _ := crypto.GenerateEd25519Key(nil)
	e, err := protocol.Sign(protocol.DefaultSwarm, signer, protocol.Succeed(protocol.Header{}, protocol.Value, key, subkey, day, time.Now()), make([]byte, size))
	w.ok(err)
	return protocol.Write{Entry: e}
}

// askAsClient is call for a sender that enters no table.
func (w world) askAsClient(from host.Host, to int, call protocol.Call) *protocol.Reply {
	frame, err := w.send(from, to, protocol.DefaultSwarm.Ring(), protocol.Request{Call: call}.Frame(protocol.Public))
	w.ok(err)
	body, _, err := protocol.CutFrame(frame)
	w.ok(err)
	reply, err := protocol.DecodeReply(body, protocol.Public)
	w.ok(err)
	return reply
}

// fill writes junk under a key to one holder, until it takes no more.
func (w world) fill(from host.Host, to int, key string) {
	for full := false; !full; {
		var calls []protocol.Call
		for i := range 8 {
			calls = append(calls, w.junk(key, strings.Repeat("j", i%2), 4000))
		}
		parts := w.askAsClient(from, to, protocol.Bundle{Calls: calls}).Parts
		full = strings.Contains(parts[len(parts)-1].Refusal, "subnet")
	}
}

// Each holder gets other junk, so that repair spreads more than any has room for.
func TestFloodFromAFewSubnetsEvictsNothingAndLocksNobodyOut(t *testing.T) {
	const quota, holders = 1 << 20, 3
	simulate(t, testnet.Config{Peers: holders, Adjust: func(_ int, c *node.Config) { c.Quota = quota }}, func(w world) {
		first, second := w.Node(0).ID(), w.Node(1).ID()
		w.put(0, "k", "before")
		w.put(0, "k", "before", node.Subkey("x"))
		for range 3 {
			h := w.stranger()
			for i := range holders {
				w.fill(h, i, "k")
			}
			w.ok(h.Close())
		}
		time.Sleep(5 * time.Minute)
		if stored := w.Node(0).Status().Stored; stored < quota*13/16 || stored > quota*15/16 {
			w.t.Fatalf("the flood left %d of %d bytes stored", stored, quota)
		}
		if took := w.timed(func() {
			w.put(1, "k", "after")
			w.put(1, "k", "after", node.Subkey("y"))
			w.put(1, "another", "after")
			w.expect(2, "k", "before", node.By(first))
			w.expect(2, "k", "after", node.By(second))
			w.is(w.tryGet(2, "k", node.By(w.Node(2).ID())), node.ErrNotFound)
			if got := w.subkeys(2, "k", node.Span{}, node.By(first)); !slices.Equal(got, []string{"", "x"}) {
				w.t.Fatal(got)
			}
		}); took > 5*time.Second {
			w.t.Fatalf("honest use took %v", took)
		}
		// A newcomer copies the junk in its writers' names, so honest entries still find room.
		w.ok(w.Add(w.t.Context(), 1))
		w.ok(w.Stop(0, 1, 2))
		w.expect(holders, "k", "before", node.By(first), node.Subkey("x"))
		w.expect(holders, "k", "after", node.By(second), node.Subkey("y"))
		w.expect(holders, "another", "after")
	})
}

func TestASubnetPastItsShareIsToldSo(t *testing.T) {
	simulate(t, testnet.Config{Peers: 2, Adjust: func(i int, c *node.Config) { c.Quota, c.Mode = 100<<10, []node.Mode{node.Server, node.Client}[i] }}, func(w world) {
		w.put(1, "a", strings.Repeat("v", node.MaxValue))
		if err := w.tryPut(1, "b", strings.Repeat("v", 20<<10)); err == nil || !strings.Contains(err.Error(), "over quota for the writer's subnet") {
			w.t.Fatal(err)
		}
		w.ok(w.del(1, "a"))
		w.put(1, "b", strings.Repeat("v", 20<<10))
	})
}

func TestRangeByOnePublisherSkipsTheOthersForFree(t *testing.T) {
	simulate(t, testnet.Config{Peers: 1}, func(w world) {
		h := w.stranger()
		defer h.Close()
		w.put(0, "k", "v", node.Subkey("z"))
		var calls []protocol.Call
		for i := range 300 {
			calls = append(calls, w.junk("k", fmt.Sprint(i), 0))
		}
		w.askAsClient(h, 0, protocol.Bundle{Calls: calls})
		// A holder that scanned the key would come upon the junk, and offer another page.
		reply := w.askAsClient(h, 0, protocol.Read{Key: "k", Publisher: w.Node(0).ID(), Span: &protocol.Span{Reverse: true, Page: 1}})
		if len(reply.Entries) != 1 || reply.Next != "" || len(w.subkeys(0, "k", node.Span{})) != 301 {
			w.t.Fatalf("%+v", reply)
		}
	})
}

func TestFreshProvidersOfOneSubnetHideNoOther(t *testing.T) {
	simulate(t, testnet.Config{Peers: 2}, func(w world) {
		key, socket := string(content("x").Hash()), w.net.Socket()
		w.ok(w.Node(1).Provide(w.t.Context(), content("x"), true))
		for range 20 {
			h, err := libp2p.New(socket.HostOption(), libp2p.DisableMetrics())
			w.ok(err)
			announce := protocol.KadMessage{Type: protocol.AddProvider, Key: key, Providers: []*kbucket.Contact{contactOf(h)}}
			_, err = w.send(h, 0, protocol.DefaultSwarm.Kad(), announce.Frame(protocol.Public))
			w.ok(errors.Join(err, h.Close()))
			time.Sleep(time.Second)
		}
		var found []peer.ID
		w.ok(w.Stop(1))
		w.ok(w.Node(0).FindProviders(w.t.Context(), content("x"), func(info peer.AddrInfo) bool {
			found = append(found, info.ID)
			return true
		}))
		if len(found) != 16+1 || !slices.Contains(w.numbers(found), 1) {
			w.t.Fatalf("found %v", w.numbers(found))
		}
	})
}

// The overloaded servers answer lookups, as real ones do, and shed the rest.
func TestOverloadedHoldersAreNeitherDeadNorAMiss(t *testing.T) {
	simulate(t, testnet.Config{Peers: 1, Adjust: func(_ int, c *node.Config) { c.Uncoordinated = true }}, func(w world) {
		for range 2 {
			h := w.stranger()
			defer h.Close()
			h.SetStreamHandler(protocol.DefaultSwarm.Ring(), func(s network.Stream) {
				defer s.ResetWithError(network.StreamRateLimited) //nolint:errcheck // the stream is given up either way
				for r := bufio.NewReader(s); ; {
					body, err := protocol.ReadFrame(r, protocol.MaxRequest)
					if request, _ := protocol.DecodeRequest(body, "", protocol.Public); err != nil || request.Class() != protocol.Routing {
						return
					}
					_, _ = s.Write(new(protocol.Reply).Frame(protocol.Public))
				}
			})
			h.SetStreamHandler(protocol.DefaultSwarm.Kad(), func(s network.Stream) {
				defer s.ResetWithError(network.StreamRateLimited) //nolint:errcheck // likewise
				body, _ := protocol.ReadFrame(bufio.NewReader(s), protocol.MaxRequest)
				if request, err := protocol.DecodeKadRequest(body, protocol.Public); err == nil && request.Type == protocol.FindNode {
					_, _ = s.Write(request.Frame(protocol.Public))
					_ = s.Close()
					time.Sleep(time.Second)
				}
			})
			w.call(h, 0, protocol.Find{Key: "k"})
		}
		time.Sleep(10 * time.Second)
		_, providersErr := w.providers(0, "film")
		for _, err := range []error{w.tryGet(0, "k"), w.tryPut(0, "k", "v"), providersErr} {
			if err == nil || !strings.Contains(err.Error(), "overloaded") {
				w.t.Errorf("got %v, want the cause", err)
			}
		}
		if status := w.Node(0).Status(); status.Servers != 2 {
			w.t.Fatalf("%+v", status)
		}
		if err := w.Add(w.t.Context(), 1); err == nil || !strings.Contains(err.Error(), "overloaded") {
			w.t.Fatalf("a newcomer caught up with neighbours that told it nothing: %v", err)
		}
		time.Sleep(2 * time.Second) // for the mocks' handlers
	})
}
