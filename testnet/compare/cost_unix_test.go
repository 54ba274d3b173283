//go:build speed && unix

package compare

import (
	"bufio"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/libp2p/go-libp2p"
	stock "github.com/libp2p/go-libp2p-kad-dht"
	"github.com/libp2p/go-libp2p/core/crypto"
	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/peerstore"
	ma "github.com/multiformats/go-multiaddr"

	"github.com/ringkad/ringkad/internal/transport"
	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/protocol"
)

// serverVariable makes TestServerCost the server of its parent process.
const serverVariable = "RINGKAD_BENCHMARK_SERVER"

func loopback() []ma.Multiaddr {
	return []ma.Multiaddr{ma.StringCast("/ip4/127.0.0.1/udp/0/quic-v1")}
}

func freshKey(t *testing.T) crypto.PrivKey {
	key, _, err := crypto.GenerateEd25519Key(nil)
	must(t, err)
	return key
}

// TestServerCost counts FIND_NODE requests for each CPU-second of a server that
// has a process to itself, and the table of a swarm of 1,000. One client drives all.
func TestServerCost(t *testing.T) {
	if kind := os.Getenv(serverVariable); kind != "" {
		serveParent(t, kind)
		return
	}
	theirs, ours := startServer(t, "stock"), startServer(t, "ringkad")
	fmt.Println("at once  stock, streams  ringkad, streams  ringkad, datagrams")
	for _, atOnce := range []int{1, 8, 64} {
		var rates [3][]float64
		for range 3 {
			for i, server := range []*costServer{theirs, ours, ours} {
				rates[i] = append(rates[i], server.rate(t, atOnce, i == 2))
			}
		}
		base, streams, datagrams := median(rates[0]), median(rates[1]), median(rates[2])
		fmt.Printf("%7d  %14.0f  %9.0f %5.1fx  %11.0f %5.1fx\n", atOnce, base, streams, streams/base, datagrams, datagrams/base)
		if atOnce > 1 && (streams < 2.5*base || datagrams < 5*base) {
			t.Fail()
		}
	}
	fmt.Printf("first contact: stock %.0f, ringkad on a stream %.0f, in a datagram %.0f\n", theirs.coldRate(t, false), ours.coldRate(t, false), ours.coldRate(t, true))
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

// serveParent prints its address, and then its CPU time for each line that it reads.
func serveParent(t *testing.T, kind string) {
	var others []peer.AddrInfo
	for i := range 1000 {
		id, _ := peer.IDFromPrivateKey(freshKey(t))
		others = append(others, peer.AddrInfo{ID: id, Addrs: []ma.Multiaddr{ma.StringCast(fmt.Sprintf("/ip4/127.0.%d.%d/udp/1/quic-v1", 1+i/250, 1+i%250))}})
	}
	var self peer.AddrInfo
	if kind == "stock" {
		h, err := libp2p.New(libp2p.ListenAddrs(loopback()...), libp2p.ResourceManager(&network.NullResourceManager{}), libp2p.DisableMetrics())
		must(t, err)
		dht, err := stock.New(h, stock.Mode(stock.ModeServer), stock.DisableAutoRefresh())
		must(t, err)
		for _, info := range others {
			if added, _ := dht.RoutingTable().TryAddPeer(info.ID, true, false); added {
				h.Peerstore().AddAddrs(info.ID, info.Addrs, peerstore.PermanentAddrTTL)
			}
		}
		self = peer.AddrInfo{ID: h.ID(), Addrs: h.Addrs()}
	} else {
		server := newBareServer(t, freshKey(t), loopback(), nil)
		for _, info := range others {
			server.see(kbucket.NewContact(info.ID, info.Addrs).WithDatagrams(true))
		}
		self = server.self.AddrInfo()
	}
	defer profile(t, kind)()
	out := json.NewEncoder(os.Stdout)
	must(t, out.Encode(self))
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		must(t, out.Encode(processCPU()))
	}
}

type costServer struct {
	contact *kbucket.Contact
	cpu     func() time.Duration
}

func startServer(t *testing.T, kind string) *costServer {
	cmd := exec.CommandContext(context.WithoutCancel(t.Context()), os.Args[0], "-test.run=^TestServerCost$")
	cmd.Env, cmd.Stderr = append(os.Environ(), serverVariable+"="+kind), os.Stderr
	in, _ := cmd.StdinPipe() // these fail only after Start
	out, _ := cmd.StdoutPipe()
	must(t, cmd.Start())
	t.Cleanup(func() { _, _ = in.Close(), cmd.Wait() })
	var info peer.AddrInfo
	replies := json.NewDecoder(out)
	must(t, replies.Decode(&info))
	return &costServer{kbucket.NewContact(info.ID, info.Addrs), func() (used time.Duration) {
		fmt.Fprintln(in)
		must(t, replies.Decode(&used))
		return used
	}}
}

// ask checks one reply in a hundred, to leave the machine to the server.
func (s *costServer) ask(t *testing.T, client bareHost, to *kbucket.Contact, check bool) {
	body, scope, err := client.network.Exchange(t.Context(), to, transport.Kad, &protocol.KadMessage{Type: protocol.FindNode, Key: rand.Text()})
	if err != nil {
		t.Error(err)
	} else if check {
		if reply, err := protocol.DecodeKad(body, scope); err != nil || len(reply.Closer) != kbucket.K || !reply.Closer[0].Dialable() {
			t.Errorf("got %+v, %v", reply, err)
		}
	}
}

// rate gives each client one request at a time, as stock's own client does.
func (s *costServer) rate(t *testing.T, atOnce int, datagrams bool) float64 {
	to, clients := s.contact.WithDatagrams(datagrams), make([]bareHost, atOnce)
	for i := range clients {
		clients[i] = newBareHost(t, freshKey(t), loopback(), nil)
		defer clients[i].close()
		s.ask(t, clients[i], to, true)
	}
	var requests atomic.Int64
	var running sync.WaitGroup
	before, end := s.cpu(), time.Now().Add(1500*time.Millisecond)
	for _, client := range clients {
		running.Go(func() {
			for time.Now().Before(end) {
				s.ask(t, client, to, requests.Add(1)%100 == 0)
			}
		})
	}
	running.Wait()
	return float64(requests.Load()) / (s.cpu() - before).Seconds()
}

func (s *costServer) coldRate(t *testing.T, datagrams bool) float64 {
	const strangers = 300
	before := s.cpu()
	for range strangers {
		client := newBareHost(t, freshKey(t), loopback(), nil)
		s.ask(t, client, s.contact.WithDatagrams(datagrams), true)
		client.close()
	}
	return strangers / (s.cpu() - before).Seconds()
}
