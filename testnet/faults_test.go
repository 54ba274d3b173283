package testnet

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/ringkad/ringkad/internal/bubble"
	"github.com/ringkad/ringkad/node"
)

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func FuzzPeers(f *testing.F) {
	for _, text := range []string{"3", " 7, 0 - 3,2", "0–9999", "1-", "-1", "3-1", "10000"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		peers, err := ParsePeers(text)
		if again, _ := ParsePeers(peers.String()); err == nil && (len(peers) == 0 || !slices.Equal(peers, again)) {
			t.Fatalf("%q gives %v, and that %v", text, peers, again)
		}
	})
}

func TestFateOfAPacket(t *testing.T) {
	f := Faults{}.Impair(Impairment{Peers: Peers{5}, Loss: 1}).Impair(Impairment{Delay: 10, Jitter: 4}).
		Impair(Impairment{Peers: Peers{6}, Loss: 0.8}).Impair(Impairment{Peers: Peers{7}}).Partition(Peers{0, 1}, Peers{2})
	for pair, want := range map[[2]int]string{
		{0, 1}: "12ns true", {1, 2}: "0s false", {2, 3}: "0s false", {-1, 0}: "0s false", {3, -1}: "12ns true",
		{5, 3}: "12ns true", {3, 6}: "0s false", {6, 3}: "0s false", {6, 7}: "0s true",
	} {
		if got := fmt.Sprint(f.fate(pair[0], pair[1], func() float64 { return 0.75 })); got != want {
			t.Errorf("from %d to %d: %s, want %s", pair[0], pair[1], got, want)
		}
	}
	if f = f.Partition().Impair(Impairment{}); !f.None() {
		t.Error("left over:", f)
	}
}

func TestInjectorDelaysLosesAndIsBounded(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		var mu sync.Mutex
		var arrivals []time.Duration
		start, current := time.Now(), &rules{Faults: Faults{}.Impair(Impairment{Delay: time.Second, Jitter: time.Second / 2, Loss: 0.25})}
		in := newInjector(0, func() *rules { return current }, func(_, _ []byte, _ netip.AddrPort) {
			mu.Lock()
			defer mu.Unlock()
			arrivals = append(arrivals, time.Since(start))
		})
		defer in.close()
		send := func(packets, size int) (sent []time.Duration) {
			for range packets {
				in.takes(make([]byte, size), nil, netip.AddrPort{})
			}
			time.Sleep(time.Minute)
			mu.Lock()
			defer mu.Unlock()
			sent, arrivals = arrivals, nil
			return sent
		}
		// The bounds are eight standard deviations out.
		got := send(10_000, 1)
		if n := len(got); n < 7150 || n > 7850 || got[0] < 500*time.Millisecond || got[0] > 510*time.Millisecond || got[n-1] < 1490*time.Millisecond || got[n-1] > 1500*time.Millisecond {
			t.Errorf("%d packets arrived, from %v to %v", n, got[0], got[n-1])
		}
		if got := send(100, 1<<20); len(got) != maxHeldBytes>>20 {
			t.Errorf("%d MiB were held", len(got))
		}
	})
}

func simulate(t *testing.T, peers int, script func(*testing.T, *Swarm)) {
	t.Parallel()
	bubble.Test(t, func(t *testing.T) {
		network := NewSimnet(Link{MinRTT: time.Millisecond, MaxRTT: time.Millisecond})
		defer network.Close()
		swarm, err := Start(t.Context(), Config{Peers: peers, Network: network})
		ok(t, err)
		defer swarm.Close()
		script(t, swarm)
	})
}

func TestSwarmObeysFaults(t *testing.T) {
	simulate(t, 8, func(t *testing.T, s *Swarm) {
		put := func(i int) (time.Duration, error) {
			start := time.Now()
			_, err := s.Node(i).Publish(t.Context(), "k", nil)
			return time.Since(start), err
		}
		ok(t, s.SetFaults(Faults{}.Partition(Peers{3}).Impair(Impairment{Peers: Peers{4}, Delay: 100 * time.Millisecond})))
		if _, err := put(3); !errors.Is(err, node.ErrCutOff) {
			t.Error("across a partition:", err)
		}
		if took, err := put(4); err != nil || took < 400*time.Millisecond {
			t.Errorf("two round trips took %v: %v", took, err)
		}
		ok(t, s.SetFaults(Faults{}))
		time.Sleep(time.Minute)
		for _, i := range []int{3, 4} {
			if took, err := put(i); err != nil || took > 100*time.Millisecond {
				t.Errorf("once healed, peer %d took %v: %v", i, took, err)
			}
		}
		if err := s.SetFaults(Faults{}.Partition(Peers{8})); !errors.Is(err, ErrNoSuchPeer) {
			t.Error(err)
		}
	})
}

func TestNewcomerJoinsTheUnlistedSide(t *testing.T) {
	simulate(t, 8, func(t *testing.T, s *Swarm) {
		ok(t, s.SetFaults(Faults{}.Partition(Peers{0, 1, 2})))
		ok(t, s.Add(t.Context(), 1))
	})
}

func TestChurnKeepsAMajorityAndLeavesTheSwarmWhole(t *testing.T) {
	simulate(t, 8, func(t *testing.T, s *Swarm) {
		changes := make(chan Change, 100)
		churn := Churn{Every: time.Second, Down: time.Hour, For: time.Minute, Spare: Peers{0, 1, 2, 3}}
		ok(t, churn.Run(t.Context(), s.Fleet(), func(c Change) { changes <- c }))
		if len(changes) != 2*3 || len(s.Live()) != 8 {
			t.Errorf("%d changes left %v", len(changes), s.Live())
		}
		for range len(changes) {
			if c := <-changes; c.Peer < 4 {
				t.Error("not spared:", c)
			}
		}
	})
}

func TestFaultsAreOnlyForATestnetsPeersOnLoopback(t *testing.T) {
	p := Processes{Dir: t.TempDir()}
	ok(t, os.Mkdir(p.DataDir(0), 0o700))
	if _, err := FaultySockets(p.DataDir(0)); err == nil {
		t.Error("a folder that no testnet has started is accepted")
	}
	ok(t, os.WriteFile(filepath.Join(p.DataDir(0), logFile), nil, 0o600))
	listen, err := FaultySockets(p.DataDir(0))
	ok(t, err)
	if _, err := listen("udp4", &net.UDPAddr{}); err == nil {
		t.Error("an address that is not loopback is accepted")
	}
}
