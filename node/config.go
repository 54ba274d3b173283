package node

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	record "github.com/libp2p/go-libp2p-record"
	"github.com/libp2p/go-libp2p/core/connmgr"
	"github.com/libp2p/go-libp2p/core/crypto"
	"github.com/libp2p/go-libp2p/core/host"
	"github.com/libp2p/go-libp2p/core/peer"
	ma "github.com/multiformats/go-multiaddr"
	madns "github.com/multiformats/go-multiaddr-dns"

	"github.com/ringkad/ringkad/protocol"
)

// Mode says whether a node answers other peers.
type Mode uint8

const (
	// Auto serves at once if the node founded its swarm or its peers are on
	// loopback or a LAN. Otherwise it serves while AutoNAT finds it reachable.
	Auto Mode = iota
	// Client reads and writes, but holds nothing for others and enters no table.
	Client
	// Server always serves. Others must be able to dial it.
	Server
)

func modeNames() []string { return []string{"auto", "client", "server"} }

// String returns "auto", "client" or "server".
func (m Mode) String() string {
	if m > Server {
		return fmt.Sprintf("Mode(%d)", uint8(m))
	}
	return modeNames()[m]
}

// ParseMode undoes String.
func ParseMode(name string) (Mode, error) {
	i := slices.Index(modeNames(), name)
	if i < 0 {
		return Auto, invalid(fmt.Errorf("mode %q is not auto, client or server", name))
	}
	return Mode(i), nil
}

// Config describes a node. The zero value founds a swarm of one, in memory,
// listening on every interface.
type Config struct {
	// Host is the caller's libp2p host, which the node never closes. Nil builds
	// one from the fields Identity to Resolver.
	Host host.Host
	// Swarm is the prefix of the protocols. Empty means "ringkad"; "ipfs" is the
	// public IPFS swarm, and "ipfs/lan" is Kubo's LAN swarm.
	Swarm string
	// Bootstrap is whom to join through. A node calls nobody else that it was
	// not told about; see IPFSBootstrap.
	Bootstrap []peer.AddrInfo
	Mode      Mode
	// DataDir is the folder for the node's identity, contacts and data. Empty
	// keeps everything in memory.
	DataDir string

	// Identity is the key of the node's own host. Nil uses the one in DataDir,
	// or makes one.
	Identity crypto.PrivKey
	// Listen is where the node's own host listens. Empty means QUIC on every
	// interface, and TCP too in the "ipfs" swarm. Port 0 picks a free port, and
	// the same one again after a restart if it can.
	Listen []ma.Multiaddr
	// ListenUDP, if set, opens every UDP socket of the node's own host. It is the
	// seam for simulated networks and injected faults.
	ListenUDP func(network string, addr *net.UDPAddr) (net.PacketConn, error)
	// Gater, if set, decides whom the node's own host talks to, on connections
	// and in datagrams.
	Gater connmgr.ConnectionGater
	// Deny lists the ranges that the node's own host neither dials nor answers, on
	// connections and in datagrams.
	Deny []netip.Prefix
	// Announce is advertised in place of the public addresses that the node's own
	// host finds by itself, as for a port that a router forwards.
	Announce []ma.Multiaddr
	// Reachability, unless it is Unknown, takes the place of AutoNAT's verdict. With
	// ListenUDP, only a node that is given one uses relays and punches holes.
	Reachability Reachability
	// NoRelay keeps a public server from relaying for peers behind NATs.
	NoRelay bool
	// MDNS announces the node on its LAN, and finds the swarm's peers there.
	MDNS bool
	// UPnP asks the router to forward the node's ports, by UPnP or NAT-PMP.
	UPnP bool
	// Resolver looks up the names in /dnsaddr and /dns addresses. Nil is the system's.
	// Only names in Bootstrap may lead to private addresses.
	Resolver madns.BasicResolver
	// SwarmKey, if set, closes the node's own host to all who lack it. The host then
	// has no TCP, and the DataDir never opens without a key again.
	SwarmKey *SwarmKey
	// StreamsOnly turns off the datagrams with which ringkad peers answer each other
	// in one round trip. A node on the caller's Host, or whose identity is not
	// Ed25519, never has them.
	StreamsOnly bool
	// WholeSwarm keeps every server of the swarm in memory, up to 64 MiB, so that
	// each lookup starts at its end. Ready then waits for a sweep of about one
	// request for every three servers, which is repeated over each 20 minutes.
	WholeSwarm bool

	// Publisher signs entries, unless a write names another key with As. Nil is
	// the host's key.
	Publisher crypto.PrivKey
	// Publishers, unless it is empty, lists the only ones whose entries the node
	// holds, reads and writes.
	Publishers []peer.ID
	// Found forgets every other server, so that a node whose swarm is gone for
	// good can start it again alone.
	Found bool
	// Quota bounds the bytes that the node holds for the swarm, and
	// PublisherQuota those for any one publisher. Zero means 8 GiB and 2 GiB.
	Quota, PublisherQuota int64
	// Uncoordinated keeps a server out of its ring's elections. It then repairs by
	// itself every minute, which costs more and notices a death later.
	Uncoordinated bool
	// Validators adds namespaces for PutValue and GetValue, beside "pk" and "ipns".
	Validators map[string]record.Validator
	// Now is the clock by which entries are dated and expire, for trying out
	// clocks that are wrong. Nil is time.Now.
	Now func() time.Time
	// Logger gets the node's few messages. Nil discards them.
	Logger *slog.Logger
}

func (c *Config) check() error {
	switch {
	case c.Mode > Server:
		return fmt.Errorf("%v is not Auto, Client or Server", c.Mode)
	case c.Found && len(c.Bootstrap) > 0:
		return errors.New("a node that founds a swarm takes no bootstrap peers")
	case c.Found && c.Mode == Client:
		return errors.New("a client cannot found a swarm")
	case c.Quota < 0 || c.PublisherQuota < 0:
		return errors.New("a quota cannot be negative")
	}
	for _, info := range c.Bootstrap {
		if err := info.ID.Validate(); err != nil {
			return fmt.Errorf("bootstrap peer %v: %w", info.Addrs, err)
		}
	}
	return c.checkHost()
}

func (c *Config) checkHost() error {
	switch {
	case c.Host != nil && (c.Identity != nil || c.Listen != nil || c.ListenUDP != nil || c.Gater != nil):
		return errors.New("a node on the caller's Host takes no Identity, Listen, ListenUDP or Gater")
	case c.Host != nil && (c.Deny != nil || c.Announce != nil || c.Reachability != Unknown || c.NoRelay || c.MDNS || c.UPnP || c.Resolver != nil):
		return errors.New("a node on the caller's Host takes no Deny, Announce, Reachability, NoRelay, MDNS, UPnP or Resolver: give the host libp2p's own options")
	case c.SwarmKey != nil && (c.Host != nil || c.SwarmKey.secret == nil):
		return errors.New("a SwarmKey comes from NewSwarmKey or ReadSwarmKey, and needs the node's own host")
	case c.SwarmKey != nil && (c.MDNS || uses(slices.Concat(c.Listen, c.Announce), ma.P_TCP) || strings.Trim(c.Swarm, "/") == string(protocol.PublicIPFS)):
		return errors.New("a swarm key covers only QUIC and datagrams, so it cannot go with TCP, mDNS or the public swarm ipfs")
	case c.ListenUDP != nil && (c.MDNS || c.UPnP):
		return errors.New("MDNS and UPnP open sockets of their own, so they cannot go with ListenUDP")
	case c.Reachability > Private:
		return fmt.Errorf("%v is not Unknown, Public or Private", c.Reachability)
	case c.Reachability == Private && c.Mode == Server:
		return errors.New("a server must be reachable, so its reachability cannot be private")
	}
	deny := protocol.Ranges(c.Deny)
	if err := deny.Check(); err != nil {
		return err
	}
	for _, info := range c.Bootstrap {
		if len(info.Addrs) > 0 && !slices.ContainsFunc(info.Addrs, func(addr ma.Multiaddr) bool { return !deny.CoversAddr(addr) }) {
			return fmt.Errorf("bootstrap peer %s is in a denied range", info.Addrs[0])
		}
	}
	for _, addr := range c.Announce {
		if !announceable(addr) {
			return fmt.Errorf("cannot announce %q: it takes one machine, a port and no peer id, as in /ip4/203.0.113.7/udp/4001/quic-v1 or /dns4/example.com/tcp/4001", addr)
		}
	}
	return nil
}

func announceable(addr ma.Multiaddr) bool {
	is := func(i int, codes ...int) bool { return slices.Contains(codes, addr[i].Code()) }
	if quic, tcp := len(addr) == 3 && is(1, ma.P_UDP) && is(2, ma.P_QUIC_V1), len(addr) == 2 && is(1, ma.P_TCP); !quic && !tcp {
		return false
	}
	ip := protocol.IPOf(addr)
	return addr[1].Value() != "0" && (is(0, ma.P_DNS, ma.P_DNS4, ma.P_DNS6) || ip.IsGlobalUnicast() || ip.IsLoopback())
}

// IPFSBootstrap returns the bootstrap peers of the public IPFS swarm.
func IPFSBootstrap() []peer.AddrInfo {
	var addrs []ma.Multiaddr
	for _, addr := range []string{
		"/dnsaddr/bootstrap.libp2p.io/p2p/QmNnooDu7bfjPFoTZYxMNLWUQJyrVwtbZg5gBMjTezGAJN",
		"/dnsaddr/bootstrap.libp2p.io/p2p/QmQCU2EcMqAqQPR2i9bChDtGNJchTbq5TbXJJ16u19uLTa",
		"/dnsaddr/bootstrap.libp2p.io/p2p/QmbLHAnMoJPWSCR5Zhtx6BHJX9KiKNN6tpvbUcqanj75Nb",
		"/dnsaddr/bootstrap.libp2p.io/p2p/QmcZf59bWwK5XFi76CZX8cbJ4BhTzzA3gU1ZjYZcYW3dwt",
		"/dnsaddr/va1.bootstrap.libp2p.io/p2p/12D3KooWKnDdG3iXw9eTFijk3EWSunZcFi54Zka4wmtqtt6rPxc8",
		"/ip4/104.131.131.82/tcp/4001/p2p/QmaCpDMGvV2BGHeYERUEnRQAwe3N8SzbUtfsmvsqQLuvuJ",
		"/ip4/104.131.131.82/udp/4001/quic-v1/p2p/QmaCpDMGvV2BGHeYERUEnRQAwe3N8SzbUtfsmvsqQLuvuJ",
	} {
		addrs = append(addrs, ma.StringCast(addr))
	}
	peers, _ := peer.AddrInfosFromP2pAddrs(addrs...) // each ends in /p2p/
	return peers
}
