package transport

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/libp2p/go-libp2p/config"
	coreconnmgr "github.com/libp2p/go-libp2p/core/connmgr"
	"github.com/libp2p/go-libp2p/core/crypto"
	"github.com/libp2p/go-libp2p/core/host"
	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/transport"
	basichost "github.com/libp2p/go-libp2p/p2p/host/basic"
	"github.com/libp2p/go-libp2p/p2p/host/peerstore/pstoremem"
	rcmgr "github.com/libp2p/go-libp2p/p2p/host/resource-manager"
	"github.com/libp2p/go-libp2p/p2p/muxer/yamux"
	"github.com/libp2p/go-libp2p/p2p/net/connmgr"
	"github.com/libp2p/go-libp2p/p2p/net/upgrader"
	"github.com/libp2p/go-libp2p/p2p/protocol/holepunch"
	"github.com/libp2p/go-libp2p/p2p/security/noise"
	tls "github.com/libp2p/go-libp2p/p2p/security/tls"
	libp2pquic "github.com/libp2p/go-libp2p/p2p/transport/quic"
	"github.com/libp2p/go-libp2p/p2p/transport/quicreuse"
	"github.com/libp2p/go-libp2p/p2p/transport/tcp"
	"github.com/libp2p/go-libp2p/x/rate"
	ma "github.com/multiformats/go-multiaddr"
	madns "github.com/multiformats/go-multiaddr-dns"
	"github.com/quic-go/quic-go"
	"go.uber.org/fx"

	"github.com/ringkad/ringkad/internal/datagram"
	"github.com/ringkad/ringkad/protocol"
)

const (
	// The connection manager trims from highWater to lowWater. That must be well
	// under maxInbound, or a bootstrap peer
	// would fill up with idle ones and refuse every newcomer.
	lowWater, highWater = 96, 128
	// A lookup's connections are worth keeping for the write that follows, not
	// for libp2p's default of a minute.
	connectionGrace = 20 * time.Second

	// Limits are fixed, not scaled to the machine, so every node behaves alike.
	limitMemory      = 2 << 30
	limitDescriptors = 1024
	// maxInbound is the connections that those limits allow.
	maxInbound = 192
	// lanConnections replaces the 8 per address that would choke a LAN on
	// which one machine runs many peers.
	lanConnections = 1024
)

// ListenUDP opens a UDP socket, like net.ListenUDP.
type ListenUDP func(network string, addr *net.UDPAddr) (net.PacketConn, error)

// HostConfig describes the host that NewHost builds.
type HostConfig struct {
	Key crypto.PrivKey
	// TCP adds the TCP transport beside QUIC.
	TCP bool
	// ListenUDP, if set, is the only source of the host's UDP sockets.
	ListenUDP ListenUDP
	// Wrap, if set, is put around each of those sockets, and around AutoNAT's.
	Wrap  func(net.PacketConn) net.PacketConn
	Gater coreconnmgr.ConnectionGater
	// Datagrams, if set, shares the host's UDP sockets.
	Datagrams *datagram.Endpoint
	// Deny has the ranges with which the host has no connections.
	Deny protocol.Ranges
	// DNS resolves names; nil is the system's. Only those of Trusted may lead to
	// private addresses.
	DNS     madns.BasicResolver
	Trusted []ma.Multiaddr
	// Announce is advertised in place of the public addresses that the host finds.
	Announce []ma.Multiaddr
	// Reachability, if it is known, takes the place of AutoNAT's verdict.
	Reachability network.Reachability
	// Relays lets the host dial and be dialed through relays, and punch holes.
	Relays bool
	// UPnP asks the router to forward the host's ports.
	UPnP bool
}

// NewHost builds a host that does not listen yet: libp2p would ignore an address
// that fails if another works. It does without libp2p.New, whose defaults link
// three more transports into every resident process.
func NewHost(c HostConfig) (built host.Host, err error) {
	names, err := newResolver(c.DNS, c.Trusted)
	if err != nil {
		return nil, err
	}
	peers, peersErr := pstoremem.NewPeerstore()
	resources, resourcesErr := newResourceManager()
	connections, err := connmgr.NewConnManager(lowWater, highWater, connmgr.WithGracePeriod(connectionGrace))
	if err := errors.Join(peersErr, resourcesErr, err); err != nil {
		return nil, err
	}
	// There is no black-hole detector: dials to a dead swarm look like a blocked
	// network, and QUIC is all we have.
	host := config.Config{
		PeerKey: c.Key, UserAgent: "ringkad", DisableMetrics: true,
		Peerstore: peers, ResourceManager: resources, ConnManager: connections,
		ConnectionGater:   gate{c.Deny, c.Gater, func() []network.Conn { return built.Network().Conns() }},
		MultiaddrResolver: names, AddrsFactory: announcing(c.Announce),
		Relay: c.Relays, EnableHolePunching: c.Relays, HolePunchingOptions: []holepunch.Option{holepunch.WithAddrFilter(publicPunches{})},
		// AutoNAT dials back from a socket of its own, which would bypass ListenUDP.
		// For a host that is said to be private, libp2p would open it and never close it.
		AutoNATConfig: config.AutoNATConfig{EnableService: c.ListenUDP == nil && c.Reachability != network.ReachabilityPrivate},
	}
	if c.Reachability != network.ReachabilityUnknown {
		host.ForceReachability = &c.Reachability
	}
	if c.UPnP {
		host.NATManager = basichost.NewNATManager
	}
	if c.TCP || c.Relays {
		host.SecurityTransports = []config.Security{{ID: tls.ID, Constructor: tls.New}, {ID: noise.ID, Constructor: noise.New}}
		host.Muxers = []upgrader.StreamMuxer{{ID: yamux.ID, Muxer: yamux.DefaultTransport}}
	}
	if c.TCP {
		addTransport(&host, func(u transport.Upgrader, resources network.ResourceManager) (*tcp.TcpTransport, error) {
			return tcp.NewTCPTransport(u, resources, nil, tcp.DisableReuseport()) // or a port in use would go unnoticed
		})
	}
	AddQUIC(&host, c)
	var basic *basichost.BasicHost
	host.UserFxOptions = append(host.UserFxOptions, fx.Populate(&basic))
	whole, err := host.NewNode()
	if err != nil {
		return nil, err
	}
	return orderlyHost{basic, whole}, nil
}

// orderlyHost stops identify before the parts that listen to it. One of those leaves
// its subscription open, which 16 more events fill, and then Close waits for ever.
type orderlyHost struct {
	*basichost.BasicHost
	whole io.Closer
}

func (h orderlyHost) Close() error { return errors.Join(h.BasicHost.Close(), h.whole.Close()) }

// announcing keeps the private addresses, for neighbours, and the relayed ones.
func announcing(announced []ma.Multiaddr) config.AddrsFactory {
	if len(announced) == 0 {
		return nil
	}
	return func(found []ma.Multiaddr) []ma.Multiaddr {
		return slices.Concat(announced, ma.FilterAddrs(found, func(addr ma.Multiaddr) bool {
			return protocol.ScopeOf(addr) != protocol.Public || protocol.Relayed(addr)
		}))
	}
}

func addTransport[Constructor any](to *config.Config, build Constructor) {
	to.Transports = append(to.Transports, fx.Provide(fx.Annotate(build, fx.As(new(transport.Transport)), fx.ResultTags(`group:"transport"`))))
}

func newResourceManager() (network.ResourceManager, error) {
	limits := rcmgr.DefaultLimits
	var v4, v6 []rcmgr.NetworkPrefixLimit
	rates := rate.Limiter{SubnetRateLimiter: rate.SubnetLimiter{
		IPv4SubnetLimits: []rate.SubnetLimit{{PrefixLength: 32, Limit: rate.Limit{RPS: 2, Burst: 32}}},
		IPv6SubnetLimits: []rate.SubnetLimit{{PrefixLength: 56, Limit: rate.Limit{RPS: 2, Burst: 32}}},
		GracePeriod:      time.Minute,
	}}
	for _, cidr := range []string{"127.0.0.0/8", "10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "::1/128", "fc00::/7"} {
		limit := rcmgr.NetworkPrefixLimit{Network: netip.MustParsePrefix(cidr), ConnCount: lanConnections}
		if limit.Network.Addr().Is4() {
			v4 = append(v4, limit)
		} else {
			v6 = append(v6, limit)
		}
		rates.NetworkPrefixLimits = append(rates.NetworkPrefixLimits, rate.PrefixLimit{Prefix: limit.Network})
	}
	return rcmgr.NewResourceManager(rcmgr.NewFixedLimiter(limits.Scale(limitMemory, limitDescriptors)),
		rcmgr.WithNetworkPrefixLimit(v4, v6), rcmgr.WithConnRateLimiters(&rates), rcmgr.WithMetricsDisabled())
}

// AddQUIC gives a host the QUIC transport, on the sockets that c's ListenUDP, Wrap and
// Datagrams call for. It then restores the checks before a handshake, which libp2p drops.
func AddQUIC(to *config.Config, c HostConfig) {
	var own *quicreuse.ConnManager
	addTransport(to, func(life fx.Lifecycle, key crypto.PrivKey, manager *quicreuse.ConnManager, gater coreconnmgr.ConnectionGater, resources network.ResourceManager) (_ transport.Transport, err error) {
		// AutoNAT's dial-backs get the same transports, but libp2p's plain sockets.
		if c.Wrap != nil && manager != own {
			var reset quic.StatelessResetKey
			_, _ = rand.Read(reset[:]) // never fails
			// It never listens, and so makes no tokens.
			if manager, err = manage(life, reset, quic.TokenGeneratorKey{}, quicreuse.OverrideListenUDP(c.open)); err != nil {
				return nil, err
			}
		}
		return libp2pquic.NewTransport(key, manager, nil, gater, resources)
	})
	if c.ListenUDP == nil && c.Wrap == nil && c.Datagrams == nil {
		return
	}
	var options []quicreuse.Option
	source := &boundIPs{}
	if c.ListenUDP != nil {
		options = append(options, quicreuse.OverrideSourceIPSelector(func() (quicreuse.SourceIPSelector, error) { return source, nil }))
	}
	options = append(options, quicreuse.OverrideListenUDP(func(network string, addr *net.UDPAddr) (net.PacketConn, error) {
		source.add(addr.IP)
		conn, err := c.open(network, addr)
		if err == nil && c.Datagrams != nil {
			conn = c.Datagrams.Share(conn)
		}
		return conn, err
	}))
	to.QUICReuse = append(to.QUICReuse, fx.Provide(func(life fx.Lifecycle, reset quic.StatelessResetKey, token quic.TokenGeneratorKey, resources network.ResourceManager) (_ *quicreuse.ConnManager, err error) {
		own, err = manage(life, reset, token, append(options,
			quicreuse.VerifySourceAddress(resources.VerifySourceAddress),
			quicreuse.ConnContext(func(ctx context.Context, client *quic.ClientInfo) (context.Context, error) {
				return reserveInbound(ctx, resources, client.RemoteAddr)
			}))...)
		return own, err
	}))
}

func manage(life fx.Lifecycle, reset quic.StatelessResetKey, token quic.TokenGeneratorKey, options ...quicreuse.Option) (*quicreuse.ConnManager, error) {
	manager, err := quicreuse.NewConnManager(reset, token, options...)
	if err == nil {
		life.Append(fx.StopHook(manager.Close))
	}
	return manager, err
}

func (c HostConfig) open(network string, addr *net.UDPAddr) (conn net.PacketConn, err error) {
	if c.ListenUDP != nil {
		conn, err = c.ListenUDP(network, addr)
	} else {
		conn, err = net.ListenUDP(network, addr)
	}
	if err == nil && c.Wrap != nil {
		conn = c.Wrap(conn)
	}
	return conn, err
}

func reserveInbound(ctx context.Context, resources network.ResourceManager, from net.Addr) (context.Context, error) {
	addr, err := quicreuse.ToQuicMultiaddr(from, quic.Version1)
	if err != nil {
		return ctx, err
	}
	scope, err := resources.OpenConnection(network.DirInbound, false, addr)
	if err != nil {
		return ctx, fmt.Errorf("no room for a connection from %s: %w", from, err)
	}
	context.AfterFunc(ctx, scope.Done)
	return network.WithConnManagementScope(ctx, scope), nil
}

// boundIPs makes dials leave from a socket that listens. The system's routes
// know nothing of simulated ones.
type boundIPs struct {
	mu  sync.Mutex
	ips []net.IP
}

func (b *boundIPs) add(ip net.IP) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.ips = append(b.ips, ip)
}

func (b *boundIPs) PreferredSourceIPForDestination(to *net.UDPAddr) (net.IP, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, ip := range b.ips {
		if (ip.To4() == nil) == (to.IP.To4() == nil) && ip.IsLoopback() == to.IP.IsLoopback() {
			return ip, nil
		}
	}
	return nil, fmt.Errorf("no socket is bound for reaching %s", to)
}
