//go:build speed

package compare

import (
	"bytes"
	"crypto/rand"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/ringkad/ringkad/node"
)

// TestNetwork runs the binary on machines and routers that are network namespaces.
func TestNetwork(t *testing.T) {
	if _, err := exec.LookPath("nft"); err != nil || os.Geteuid() != 0 {
		t.Skip("this needs root, iproute2 and nftables")
	}
	binary := buildPeer(t)
	for name, try := range map[string]func(*testing.T, internet){
		"HolePunching":               tryHolePunching,
		"HolePunchingInTheIPFSSwarm": tryHolePunchingInTheIPFSSwarm,
		"IPFSAdmitsNoNeighbour":      tryIPFSAdmitsNoNeighbour,
		"PrivateSwarm":               tryPrivateSwarm,
		"RelayOnly":                  tryRelayOnly,
		"ForwardedPort":              tryForwardedPort,
		"UPnP":                       tryUPnP,
		"IPv6":                       tryIPv6,
		"MDNS":                       tryMDNS,
		"Deny":                       tryDeny,
		"Sleep":                      trySleep,
		"Outage":                     tryOutage,
		"NewAddress":                 tryNewAddress,
		"HomeGetsANewAddress":        tryHomeGetsANewAddress,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			try(t, internet{newSegment(newMachine(t)), binary})
		})
	}
}

func (d daemon) shareNoise(size int) (cid string, content []byte) {
	d.t.Helper()
	path, content := filepath.Join(d.t.TempDir(), "file"), make([]byte, size)
	_, _ = rand.Read(content)
	must(d.t, os.WriteFile(path, content, 0o600))
	return d.peer("share", path), content
}

func (d daemon) fetches(cid string, want []byte) {
	d.t.Helper()
	path, start := filepath.Join(d.t.TempDir(), "copy"), time.Now()
	d.peer("fetch", cid, "-o", path)
	if got, err := os.ReadFile(path); err != nil || !bytes.Equal(got, want) {
		d.t.Fatalf("the copy differs: %v", err)
	}
	d.t.Logf("%.1f s to fetch %d bytes", time.Since(start).Seconds(), len(want))
}

func (d daemon) reads(key, want string) bool {
	got, err := d.try("get", key)
	return err == nil && got == want
}

// twoHomes starts some public peers, and two behind NATs that store and read.
func twoHomes(t *testing.T, net internet, servers int, nat string, flags ...string) (a, b daemon) {
	public := []daemon{net.run(net.public(1), flags...)}
	flags = append(flags, "--bootstrap", public[0].address())
	for n := 2; n <= servers; n++ {
		public = append(public, net.run(net.public(n), flags...))
	}
	var want []string
	for _, d := range public {
		d.await("a public peer serves", func() bool { return d.view("status").Serving })
		want = append(want, d.view("status").ID)
	}
	homeA, _ := net.home(101, nat)
	homeB, _ := net.home(102, nat)
	a, b = net.run(homeA, flags...), net.run(homeB, flags...)
	if a.peer("put", "k", "v"); !b.reads("k", "v") {
		t.Fatal("one home does not read what the other stored")
	}
	a.await("both have relays", func() bool {
		for _, d := range public {
			if slices.ContainsFunc(d.view("ring").Members, func(id string) bool { return !slices.Contains(want, id) }) {
				t.Fatal("an unreachable peer is in the ring")
			}
		}
		if a.view("status").Serving || b.view("status").Serving {
			t.Fatal("an unreachable peer serves")
		}
		return a.advertises("/p2p-circuit") && b.advertises("/p2p-circuit")
	})
	a.await("the ring is the public peers", func() bool { return len(public[0].view("ring").Members) == servers })
	return a, b
}

// No relay carries this much, so it went through a hole.
const pastRelays = 8 << 20

func tryHolePunching(t *testing.T, net internet) {
	a, b := twoHomes(t, net, 1, keepsPorts)
	b.fetches(a.shareNoise(pastRelays))
}

// The second server serves only if AutoNAT's dial-back is sealed too.
func tryPrivateSwarm(t *testing.T, net internet) {
	key := filepath.Join(t.TempDir(), "swarm.key")
	_, err := node.NewSwarmKey(key)
	must(t, err)
	a, b := twoHomes(t, net, 2, keepsPorts, "--swarm-key", key)
	b.fetches(a.shareNoise(pastRelays))
}

// Four servers are enough for a peer to believe the address at which they see it.
func tryHolePunchingInTheIPFSSwarm(_ *testing.T, net internet) {
	founder := net.run(net.public(1), "--swarm", "ipfs", "--found")
	flags := []string{"--swarm", "ipfs", "--bootstrap", founder.address()}
	for n := 2; n <= 4; n++ {
		d := net.run(net.public(n), flags...)
		d.await("a public peer serves", func() bool { return d.view("status").Serving })
	}
	homeA, _ := net.home(101, keepsPorts)
	homeB, _ := net.home(102, keepsPorts)
	a := net.run(homeA, flags...)
	cid, content := a.shareNoise(pastRelays) // before it has a relay
	a.await("it has relays", func() bool { return a.advertises("/p2p-circuit") })
	net.run(homeB, flags...).fetches(cid, content)
}

func tryIPFSAdmitsNoNeighbour(t *testing.T, net internet) {
	founder := net.run(net.public(1), "--swarm", "ipfs", "--found", "--listen", "/ip4/0.0.0.0/tcp/4001")
	m := net.public(2)
	m.sh("ip address add 192.168.1.2/24 dev eth0")
	d := net.run(m, "--swarm", "ipfs", "--bootstrap", founder.address(), "--listen", "/ip4/0.0.0.0/tcp/4001")
	d.await("it serves, over TCP", func() bool { return d.view("status").Serving })
	neighbour := net.run(net.plug("192.168.1.3/24"), "--swarm", "ipfs", "--bootstrap", "/ip4/192.168.1.2/tcp/4001/p2p/"+d.view("status").ID)
	if got := d.peer("closest", "k"); strings.Contains(got, neighbour.view("status").ID) || !strings.Contains(got, founder.view("status").ID) {
		t.Fatalf("want the public peer alone, got %s", got)
	}
}

func tryRelayOnly(t *testing.T, net internet) {
	a, b := twoHomes(t, net, 2, randomPorts)
	b.fetches(a.shareNoise(50_000))
	cid, _ := a.shareNoise(pastRelays)
	_, err := b.try("fetch", cid, "-o", filepath.Join(t.TempDir(), "copy"))
	if t.Log(err); err == nil || !strings.Contains(err.Error(), "exit status 1") || !strings.Contains(err.Error(), "relay's limit of 128 KiB") {
		t.Fatal("want exit 1, for the relay's limit")
	}
}

func tryForwardedPort(_ *testing.T, net internet) {
	founder := net.run(net.public(1))
	home, router := net.home(101, keepsPorts)
	router.sh("nft 'add chain ip home ports { type nat hook prerouting priority dstnat; iifname eth0 udp dport 5000 dnat to 192.168.1.2:4001; }'")
	d := net.run(home, "--bootstrap", founder.address(), "--listen", "/ip4/0.0.0.0/udp/4001/quic-v1", "--announce", "/ip4/11.101.0.1/udp/5000/quic-v1")
	d.await("it is in the ring", func() bool { return len(founder.view("ring").Members) == 2 })
	net.run(net.public(2), "--bootstrap", d.address())
}

func tryUPnP(t *testing.T, net internet) {
	if _, err := exec.LookPath("miniupnpd"); err != nil {
		t.Skip("this needs miniupnpd-nftables")
	}
	founder := net.run(net.public(1))
	home, router := net.home(101, keepsPorts)
	router.sh(`nft -f - <<-END
		table inet filter {
			chain miniupnpd { }
			chain prerouting_miniupnpd { }
			chain postrouting_miniupnpd { }
			chain ports { type nat hook prerouting priority dstnat; jump prerouting_miniupnpd; }
		}
		END`)
	dir := t.TempDir()
	settings := "ext_ifname=eth0\nlistening_ip=lan\nenable_upnp=yes\nenable_natpmp=yes\nuuid=00000000-0000-0000-0000-000000000001\nallow 1024-65535 192.168.1.0/24 1024-65535\n"
	must(t, os.WriteFile(filepath.Join(dir, "conf"), []byte(settings), 0o600))
	router.background("miniupnpd", "-d", "-f", filepath.Join(dir, "conf"), "-P", filepath.Join(dir, "pid"))
	router.await("the router listens", func() bool { return strings.Contains(router.sh("ss -uln"), ":5351") })
	d := net.run(home, "--bootstrap", founder.address(), "--upnp")
	d.await("it is in the ring", func() bool { return d.advertises("/11.101.0.1/") && len(founder.view("ring").Members) == 2 })
	net.run(net.public(2), "--bootstrap", d.address())
}

func tryIPv6(_ *testing.T, net internet) {
	founder := net.run(net.plug("2a00:1::1/16"))
	d := net.run(net.plug("2a00:2::1/16"), "--bootstrap", founder.address())
	d.await("it is in the ring", func() bool { return len(founder.view("ring").Members) == 2 })
	founder.fetches(d.shareNoise(1000))
}

func tryMDNS(t *testing.T, net internet) {
	quiet := net.run(net.plug("192.168.1.9/24"))
	a, b := net.run(net.plug("192.168.1.2/24"), "--mdns"), net.run(net.plug("192.168.1.3/24"), "--mdns")
	a.peer("put", "k", "v")
	b.await("they are one swarm", func() bool { return b.reads("k", "v") })
	if quiet.view("status").State != "alone" {
		t.Fatal("a peer without the flag was found")
	}
}

// A denied peer must hear nothing, from the node's port or from AutoNAT's.
func tryDeny(t *testing.T, net internet) {
	founder := net.run(net.public(1))
	denied := net.run(net.public(2), "--bootstrap", founder.address())
	denied.await("it serves", func() bool { return denied.view("status").Serving })
	m := net.public(3)
	m.sh("nft 'add table ip watch; add chain ip watch out { type filter hook output priority filter; ip daddr 11.2.0.0/16 counter; }'")
	d := net.run(m, "--bootstrap", founder.address(), "--deny", "11.2.0.0/16")
	d.await("it serves", func() bool { return d.view("status").Serving })
	d.peer("put", "k", "v")
	if got := d.peer("closest", "k"); strings.Contains(got, denied.view("status").ID) {
		t.Fatalf("it reached the denied peer: %s", got)
	}
	_, _ = denied.try("findpeer", d.view("status").ID) // it calls, and may fail
	if count := m.sh("nft list chain ip watch out"); !strings.Contains(count, "packets 0 ") {
		t.Fatal(count)
	}
}

// rejoins has a server miss a write while disturb keeps it away.
func rejoins(net internet, disturb func(d daemon, meanwhile func())) {
	const away = 45 * time.Second // long enough for every connection to time out
	founder := net.run(net.public(1))
	net.run(net.public(2), "--bootstrap", founder.address())
	d := net.run(net.public(3), "--bootstrap", founder.address())
	d.await("all are in the ring", func() bool { return len(founder.view("ring").Members) == 3 })
	id := d.view("status").ID
	disturb(d, func() {
		time.Sleep(away)
		founder.peer("put", "k", "v")
	})
	d.await("it holds what it missed", func() bool {
		return slices.Contains(founder.view("trace", "k").Holders, id) && len(founder.view("ring").Members) == 3
	})
}

func trySleep(t *testing.T, net internet) {
	rejoins(net, func(d daemon, meanwhile func()) {
		must(t, d.process.Signal(syscall.SIGSTOP))
		meanwhile()
		must(t, d.process.Signal(syscall.SIGCONT))
		d.await("it notices", func() bool { return d.logged("woke up") })
	})
}

func tryOutage(_ *testing.T, net internet) {
	rejoins(net, func(d daemon, meanwhile func()) {
		d.sh("ip link set eth0 down")
		meanwhile()
		d.sh("ip link set eth0 up")
	})
}

func tryNewAddress(_ *testing.T, net internet) {
	rejoins(net, func(d daemon, meanwhile func()) {
		d.sh("ip -4 address flush dev eth0; ip address add 11.77.0.1/8 dev eth0")
		meanwhile()
		d.await("it advertises the new address", func() bool { return d.advertises("/11.77.0.1/") })
	})
}

func tryHomeGetsANewAddress(t *testing.T, net internet) {
	founder := net.run(net.public(1))
	homeA, router := net.home(101, keepsPorts)
	homeB, _ := net.home(102, keepsPorts)
	a, b := net.run(homeA, "--bootstrap", founder.address()), net.run(homeB, "--bootstrap", founder.address())
	cid, content := a.shareNoise(pastRelays)
	router.sh("ip -4 address flush dev eth0; ip address add 11.103.0.1/8 dev eth0")
	path := filepath.Join(t.TempDir(), "copy")
	b.await("its file can be fetched again", func() bool {
		_, err := b.try("fetch", cid, "-o", path)
		return err == nil
	})
	if got, err := os.ReadFile(path); err != nil || !bytes.Equal(got, content) {
		t.Fatal("the copy differs:", err)
	}
}
