//go:build speed

package compare

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/libp2p/go-libp2p"
	"github.com/libp2p/go-libp2p/core/host"
	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/ringkad/ringkad/internal/api"
	"github.com/ringkad/ringkad/internal/datagram"
	"github.com/ringkad/ringkad/internal/task"
	"github.com/ringkad/ringkad/internal/transport"
	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/protocol"
)

// target is one real peer on loopback, which the test has started.
type target struct {
	t       *testing.T
	pid     int
	contact *kbucket.Contact
}

func startTarget(t *testing.T) target {
	status, err := api.Client{Dir: processes(t, 1).DataDir(0)}.Status(t.Context())
	must(t, err)
	info, err := peer.AddrInfoFromString(status.Addrs[0])
	must(t, err)
	return target{t, status.PID, kbucket.NewContact(info.ID, info.Addrs).WithDatagrams(true)}
}

func (p target) megabytes(field string) float64 {
	return procNumber(p.t, fmt.Sprintf("/proc/%d/status", p.pid), field+":") * 1024 / 1e6
}

// client returns a way to call the peer under a fresh identity. One without datagrams
// has no limit on its own streams, so that all it offers reaches the peer.
func (p target) client(datagrams bool) func(context.Context, protocol.Call) (*protocol.Reply, error) {
	var h host.Host
	var endpoint *datagram.Endpoint
	var err error
	if key := freshKey(p.t); datagrams {
		endpoint, err = datagram.New(datagram.Config{Key: key, Swarm: protocol.DefaultSwarm})
		must(p.t, err)
		h, err = transport.NewHost(transport.HostConfig{Key: key, Datagrams: endpoint})
	} else {
		h, err = libp2p.New(libp2p.NoListenAddrs, libp2p.ResourceManager(&network.NullResourceManager{}), libp2p.DisableMetrics())
	}
	must(p.t, err)
	must(p.t, h.Network().Listen(loopback()...))
	n := transport.New(h, endpoint, protocol.DefaultSwarm)
	n.StartDatagrams(func(protocol.Greeting, transport.Remote) {})
	p.t.Cleanup(func() {
		n.Close()
		_ = h.Close()
	})
	return func(ctx context.Context, call protocol.Call) (*protocol.Reply, error) {
		body, scope, err := n.Exchange(ctx, p.contact, transport.Ring, protocol.Request{Call: call})
		if err != nil {
			return nil, err
		}
		reply, err := protocol.DecodeReply(body, scope)
		if err == nil && reply.Refusal != "" {
			err = errors.New(reply.Refusal)
		}
		return reply, err
	}
}

func (p target) writes(key string, count int) (calls []protocol.Call) {
	signer := freshKey(p.t)
	for i := range count {
		e, err := protocol.Sign(protocol.DefaultSwarm, signer, protocol.Succeed(protocol.Header{}, protocol.Value, key, fmt.Sprint(i), time.Hour, time.Now()), make([]byte, 100))
		must(p.t, err)
		calls = append(calls, protocol.Write{Entry: e})
	}
	return calls
}

// probe writes an entry as a newcomer, and returns a check that reads it back.
func (p target) probe() func() error {
	ask := p.client(true)
	_, err := ask(p.t.Context(), p.writes("probe", 1)[0])
	must(p.t, err)
	return func() error {
		reply, err := ask(p.t.Context(), protocol.Read{Key: "probe", Subkey: "0"})
		if err == nil && len(reply.Entries) != 1 {
			err = errors.New("the entry is missing")
		}
		return err
	}
}

// TestJunk sends 100,000 packets that are noise, or start like QUIC's or a datagram.
func TestJunk(t *testing.T) {
	const packets, burst = 100_000, 50
	p, random := startTarget(t), rand.NewChaCha8([32]byte{})
	addr, _ := kbucket.EndpointOf(p.contact.AddrInfo().Addrs[0].Bytes())
	heads := []string{"", "\x40", "\xc0\x00\x00\x00\x01\x08AAAAAAAA\x00\x00\x44\x9e", "\xc0\xba\xba\xba\xba", "\x08", "\x09", "\x0a", "\x0b", "\x0c", "\x0d"}
	before, packet := p.megabytes("VmRSS"), make([]byte, 1200)
	for range packets / burst {
		conn, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(addr)) // each burst from another port
		must(t, err)
		for i := range burst {
			_, _ = random.Read(packet)
			size := len(packet)
			if copy(packet, heads[i%len(heads)]); packet[0] == 0xc0 {
				_, _ = random.Read(packet[6:14]) // a connection id of its own
			} else {
				size = 1 + int(random.Uint64()%1200)
			}
			_, err := conn.Write(packet[:size])
			must(t, err)
		}
		must(t, conn.Close())
		time.Sleep(5 * time.Millisecond)
	}
	start := time.Now()
	must(t, p.probe()())
	took, peak := time.Since(start), p.megabytes("VmHWM")
	fmt.Printf("%d packets, %s dropped by the system; %.0f MB resident before, %.0f at the peak; a newcomer then wrote and read in %.0f ms\n",
		packets, socketDrops(t, addr.Port()), before, peak, took.Seconds()*1000)
	if peak >= 100 {
		t.Fail()
	}
}

func socketDrops(t *testing.T, port uint16) string {
	table, err := os.ReadFile("/proc/net/udp")
	must(t, err)
	for line := range strings.Lines(string(table)) {
		if fields := strings.Fields(line); strings.HasSuffix(fields[1], fmt.Sprintf(":%04X", port)) {
			return fields[len(fields)-1]
		}
	}
	return "an unknown number"
}

// TestOverload offers ten times a peer's capacity for 20 s, from 8 identities. The
// requests cost the peer much more than their sender, so one machine can do both.
func TestOverload(t *testing.T) {
	crowded := kbucket.PositionOf("crowded")
	for _, load := range []struct {
		name string
		call func(target) protocol.Call
	}{
		{"pages on streams", func(target) protocol.Call { return protocol.Read{Key: "crowded", Span: &protocol.Span{}} }},
		{"bundles on streams", func(p target) protocol.Call { return protocol.Bundle{Calls: p.writes("bundled", 128)} }},
		{"scans in datagrams", func(target) protocol.Call {
			return protocol.Compare{Ranges: slices.Repeat([]kbucket.Prefix{crowded.Prefix(64)}, 8)}
		}},
	} {
		t.Run(load.name, func(t *testing.T) {
			p := startTarget(t)
			f := flood{call: load.call(p)}
			for range 8 {
				f.clients = append(f.clients, p.client(strings.HasSuffix(load.name, "datagrams")))
			}
			for calls := range slices.Chunk(p.writes("crowded", 2000), 250) {
				_, err := f.clients[0](t.Context(), protocol.Bundle{Calls: calls})
				must(t, err)
			}
			capacity, probe := f.capacity(t), p.probe()
			var probing sync.WaitGroup
			var reads []float64
			failed, end := 0, time.Now().Add(floodTime)
			probing.Go(func() {
				for ; time.Now().Before(end); time.Sleep(20 * time.Millisecond) {
					if start := time.Now(); probe() == nil {
						reads = append(reads, time.Since(start).Seconds()*1000)
					} else {
						failed++
					}
				}
			})
			f.offer(t, 10*capacity)
			probing.Wait()
			drained, after, peak := time.Since(end), f.capacity(t), p.megabytes("VmHWM")
			slices.Sort(reads)
			fmt.Printf("%s: capacity %.0f/s; offered %d, answered %d, shed %d, otherwise failed %d (%v); peak %.0f MB resident\n",
				load.name, capacity, f.answered.Load()+f.shed.Load()+f.failed.Load(), f.answered.Load(), f.shed.Load(), f.failed.Load(), f.firstFailure, peak)
			fmt.Printf("  another peer's %d reads: %d failed, median %.1f ms, 99th percentile %.0f ms; drained in %.1f s; capacity then %.0f/s\n",
				len(reads)+failed, failed, median(reads), reads[len(reads)*99/100], drained.Seconds(), after)
			if f.shed.Load() == 0 || failed > 0 || peak > 250 || after < capacity/2 {
				t.Fail()
			}
		})
	}
}

const floodTime = 20 * time.Second

type flood struct {
	call                   protocol.Call
	clients                []func(context.Context, protocol.Call) (*protocol.Reply, error)
	answered, shed, failed atomic.Int64

	mu           sync.Mutex
	firstFailure error
}

// capacity is the answers a second when each client sends its next request on getting one.
func (f *flood) capacity(t *testing.T) float64 {
	var answers atomic.Int64
	start := time.Now()
	task.Each(f.clients, len(f.clients), func(ask func(context.Context, protocol.Call) (*protocol.Reply, error)) {
		for ; time.Since(start) < 4*time.Second; answers.Add(1) {
			if _, err := ask(t.Context(), f.call); err != nil {
				t.Error(err)
				return
			}
		}
	})
	return float64(answers.Load()) / time.Since(start).Seconds()
}

// offer keeps to its rate whatever comes back, and waits for the last outcome.
func (f *flood) offer(t *testing.T, rate float64) {
	var calls sync.WaitGroup
	defer calls.Wait()
	for start, sent := time.Now(), 0; time.Since(start) < floodTime; time.Sleep(time.Millisecond) {
		for ; sent < int(rate*min(time.Since(start), floodTime).Seconds()); sent++ {
			ask := f.clients[sent%len(f.clients)]
			calls.Go(func() {
				switch _, err := ask(t.Context(), f.call); {
				case err == nil:
					f.answered.Add(1)
				case errors.Is(err, transport.ErrBusy):
					f.shed.Add(1)
				default:
					f.failed.Add(1)
					f.mu.Lock()
					defer f.mu.Unlock()
					f.firstFailure = cmp.Or(f.firstFailure, err)
				}
			})
		}
	}
}
