//go:build speed

package compare

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"slices"
	"testing"
	"testing/synctest"
	"text/tabwriter"
	"time"

	"github.com/libp2p/go-libp2p/core/crypto"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/peerstore"

	"github.com/ringkad/ringkad/internal/task"
	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/node"
	"github.com/ringkad/ringkad/testnet"
)

const (
	hostilePeers, hostileReaders = 1000, 10
	// maxGroundBits keeps the grinding for one key to seconds.
	maxGroundBits = 13
)

type attack struct {
	name   string
	liars  int // of the peers, anywhere in the keyspace and in every table
	ground int // more ids, next to each key
	lies   testnet.Lies
	keys   int // of each kind
}

// tally is how the reads of one kind went.
type tally struct {
	right, forged int
	took          []time.Duration
}

func (t tally) String() string {
	if len(t.took) == 0 {
		return "-\t-\t-"
	}
	slices.Sort(t.took)
	return fmt.Sprintf("%d of %d\t%d\t%d", t.right, len(t.took), t.forged, t.took[len(t.took)/2].Milliseconds())
}

// TestHostile is a benchmark, in simulated time. The attack is on before each write.
func TestHostile(t *testing.T) {
	ms := time.Millisecond
	link := testnet.Link{MinRTT: 20 * ms, MaxRTT: 180 * ms, Seed: *seed}
	for _, a := range []attack{
		{name: "liars", liars: 200, keys: 30},
		{name: "ground", ground: 45, keys: 10},
		{name: "replay", liars: 200, lies: testnet.Lies{Replay: true}, keys: 30},
		{name: "inventive", ground: 45, lies: testnet.Lies{Phantoms: true}, keys: 3},
		{name: "phantoms", liars: 200, lies: testnet.Lies{Phantoms: true}, keys: 10},
	} {
		t.Run(a.name, func(t *testing.T) {
			var theirs, ours map[string]*tally
			synctest.Test(t, func(t *testing.T) { ours = a.run(newWorld(t, link).ringkadSwarm(hostilePeers-a.liars), ownHost(false)) })
			synctest.Test(t, func(t *testing.T) { theirs = a.run(newWorld(t, link).stockSwarm(hostilePeers-a.liars), plainStock) })
			table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', tabwriter.AlignRight)
			defer table.Flush()
			fmt.Fprintf(table, "%s\tstock right\tforged\tms\tringkad right\tforged\tms\t\n", a.name)
			for _, kind := range []string{"provider", "name", "entry"} {
				fmt.Fprintf(table, "%s\t%s\t%s\t\n", kind, theirs[kind], ours[kind])
				if 100*ours[kind].right < 99*len(ours[kind].took) || ours[kind].forged > 0 {
					t.Errorf("the goal is missed for each %s", kind)
				}
			}
		})
	}
}

func (a attack) run(s *swarm, join joiner) map[string]*tally {
	s.serveEntries()
	everywhere := s.startLiars(testnet.GrindKeys("", a.liars, 0, *seed), a.lies)
	defer func() { s.ok(everywhere.Close()) }()
	s.plantLiars(everywhere.Contacts(), true)
	writer, readers := join(s), make([]*participant, hostileReaders)
	for i := range readers {
		readers[i] = join(s)
	}
	tallies := map[string]*tally{"provider": {}, "name": {}, "entry": {}}
	// read has every reader try once. A read returns whether it was right, or forged.
	read := func(kind string, try func(context.Context, *participant) (right, forged bool)) {
		ctx, cancel := context.WithTimeout(s.t.Context(), 2*time.Minute)
		defer cancel()
		for _, one := range task.Map(readers, len(readers), func(reader *participant) tally {
			start := time.Now()
			right, forged := try(ctx, reader)
			return tally{int(whole(right)), int(whole(forged)), []time.Duration{time.Since(start)}}
		}) {
			sum := tallies[kind]
			sum.right, sum.forged, sum.took = sum.right+one.right, sum.forged+one.forged, append(sum.took, one.took...)
		}
	}
	// A write that fails shows in the reads.
	entry := func(key string) {
		n, ours := writer.router.(*node.Node)
		if !ours {
			return
		}
		_, _ = n.Publish(s.t.Context(), key, []byte("replaced"))
		_, _ = n.Publish(s.t.Context(), key, []byte("latest"))
		read("entry", func(ctx context.Context, reader *participant) (bool, bool) {
			e, _ := reader.router.(*node.Node).Lookup(ctx, key) //nolint:forcetypeassert // it is like the writer
			return string(e.Value) == "latest", string(e.Value) == testnet.Forgery
		})
	}
	for range a.keys {
		c := s.content()
		a.around(s, string(c.Hash()), func() {
			_ = writer.Provide(s.t.Context(), c, true)
			time.Sleep(time.Second) // stock does not wait for its announcements to arrive
			read("provider", func(ctx context.Context, reader *participant) (bool, bool) {
				found := <-reader.FindProvidersAsync(ctx, c, 1)
				return found.ID == writer.host.ID(), found.ID != "" && found.ID != writer.host.ID()
			})
			entry(string(c.Hash()))
		})
		name, record := s.ipnsRecord(s.key(), 1)
		a.around(s, name, func() {
			_ = writer.PutValue(s.t.Context(), name, record)
			read("name", func(ctx context.Context, reader *participant) (bool, bool) {
				found, _ := reader.GetValue(ctx, name)
				return bytes.Equal(found, record), found != nil && !bytes.Equal(found, record)
			})
			entry(name)
		})
	}
	return tallies
}

// around runs f while the attack's ids are closer to key than any honest server.
func (a attack) around(s *swarm, key string, f func()) {
	target := kbucket.PositionOf(key)
	bits := min(target.CommonBits(&closestLive(s.servers, key)[0].position)+1, maxGroundBits)
	liars := s.startLiars(testnet.GrindKeys(key, a.ground, bits, s.random.Uint64()), a.lies)
	s.plantLiars(liars.Contacts(), false)
	f()
	for _, p := range s.servers {
		for _, c := range liars.Contacts() {
			s.uproot(p, c.ID())
		}
	}
	s.ok(liars.Close())
}

func (s *swarm) startLiars(keys []crypto.PrivKey, lies testnet.Lies) *testnet.Liars {
	config := testnet.LiarConfig{Swarm: "ipfs", Keys: keys, Lies: lies}
	for range keys {
		config.Sockets = append(config.Sockets, s.net.Socket())
	}
	liars, err := testnet.StartLiars(s.t.Context(), config)
	s.ok(err)
	return liars
}

// plantLiars offers liars to every table. Those that have been there all along
// compete with the honest for each place; later ones get only the free room.
func (s *swarm) plantLiars(liars []*kbucket.Contact, allAlong bool) {
	offered := slices.Clone(liars)
	for i := 0; allAlong && len(liars) > 0 && i < len(s.servers); i++ {
		h := s.servers[i].host
		offered = append(offered, kbucket.NewContact(h.ID(), h.Addrs()).WithDatagrams(s.bare[s.servers[i]] != nil))
	}
	for _, p := range s.servers {
		for _, c := range offered[len(liars):] {
			s.uproot(p, c.ID())
		}
		for _, i := range s.random.Perm(len(offered)) {
			if c := offered[i]; s.bare[p] != nil {
				s.bare[p].see(c)
			} else if c.ID() != p.host.ID() {
				if added, _ := p.stock().RoutingTable().TryAddPeer(c.ID(), true, false); added {
					p.host.Peerstore().AddAddrs(c.ID(), c.AddrInfo().Addrs, peerstore.PermanentAddrTTL)
				}
			}
		}
	}
}

func (s *swarm) uproot(p *participant, id peer.ID) {
	if s.bare[p] == nil {
		p.stock().RoutingTable().RemovePeer(id)
		return
	}
	s.bare[p].dht.Peers.Left(id)
	s.bare[p].entries.Servers.Left(id)
}

// serveEntries has ringkad's servers count in reads, and then rest from repair.
func (s *swarm) serveEntries() {
	task.Each(s.servers, 16, func(p *participant) {
		if s.bare[p] != nil {
			if err := s.bare[p].entries.Repair.CatchUp(s.t.Context()); err != nil {
				s.t.Error(err)
			}
			s.bare[p].entries.Repair.Stop(false)
		}
	})
}
