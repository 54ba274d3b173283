package node

import (
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/libp2p/go-libp2p/core/crypto"
	"github.com/libp2p/go-libp2p/core/host"
	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/p2p/net/swarm"
	ma "github.com/multiformats/go-multiaddr"

	"github.com/ringkad/ringkad/internal/datagram"
	"github.com/ringkad/ringkad/internal/member"
	"github.com/ringkad/ringkad/internal/transport"
	"github.com/ringkad/ringkad/internal/veil"
	"github.com/ringkad/ringkad/protocol"
)

// newHost builds the node's own host, and its datagrams if it can have them. Ports
// has the one that each transport had last time, and gets the ones it has now.
func newHost(config *Config, name protocol.Swarm, ports map[string]string) (_ host.Host, datagrams *datagram.Endpoint, err error) {
	key := config.Identity
	if key == nil && config.DataDir == "" {
		key, _, err = crypto.GenerateEd25519Key(nil)
	} else if key == nil {
		key, err = identity(filepath.Join(config.DataDir, IdentityFile), len(ports) > 0)
	}
	if err == nil && !config.StreamsOnly && key.Type() == crypto.Ed25519 {
		datagrams, err = datagram.New(datagram.Config{Key: key, Swarm: name, Gater: config.Gater, Deny: config.Deny})
	}
	if err != nil {
		return nil, nil, err
	}
	addrs, optional := config.Listen, []ma.Multiaddr(nil)
	tcp := name == protocol.PublicIPFS && config.ListenUDP == nil
	if len(addrs) == 0 {
		// A machine may have no IPv6.
		addrs, optional = everywhere("/ip4/0.0.0.0", tcp), everywhere("/ip6/::", tcp)
	}
	bootstrap := bootstrapAddrs(config)
	tcp = tcp || uses(slices.Concat(addrs, bootstrap), ma.P_TCP) || config.ListenUDP == nil && uses(bootstrap, ma.P_DNSADDR)
	var wrap func(net.PacketConn) net.PacketConn
	if config.SwarmKey != nil {
		sealed, err := veil.New(config.SwarmKey.secret(), string(name))
		if err != nil {
			return nil, nil, err
		}
		wrap, tcp = sealed.Wrap, false
	}
	h, err := transport.NewHost(transport.HostConfig{
		Key: key, TCP: tcp, ListenUDP: config.ListenUDP, Wrap: wrap, Gater: config.Gater, Datagrams: datagrams,
		Deny: config.Deny, DNS: config.Resolver, Trusted: bootstrap, Announce: config.Announce,
		Reachability: network.Reachability(config.Reachability), Relays: hostDuties(config).UseRelays, UPnP: config.UPnP,
	})
	if err != nil {
		return nil, nil, err
	}
	for _, addr := range addrs {
		if err := listen(h, addr, ports); err != nil {
			return nil, nil, errors.Join(err, h.Close())
		}
	}
	for _, addr := range optional {
		_ = listen(h, addr, ports)
	}
	return h, datagrams, nil
}

// hostDuties spares simulated nodes the cost of what they have not asked for.
func hostDuties(config *Config) member.ReachConfig {
	if config.Host != nil {
		return member.ReachConfig{}
	}
	system := config.ListenUDP == nil
	return member.ReachConfig{UseRelays: system || config.Reachability != Unknown, OfferRelay: !config.NoRelay, MDNS: config.MDNS, Tend: system}
}

func uses(addrs []ma.Multiaddr, code int) bool {
	return slices.ContainsFunc(addrs, func(addr ma.Multiaddr) bool {
		_, err := addr.ValueForProtocol(code)
		return err == nil
	})
}

func bootstrapAddrs(config *Config) (addrs []ma.Multiaddr) {
	for _, info := range config.Bootstrap {
		addrs = append(addrs, info.Addrs...)
	}
	return addrs
}

func everywhere(ip string, tcp bool) []ma.Multiaddr {
	addrs := []ma.Multiaddr{ma.StringCast(ip + "/udp/0/quic-v1")}
	if tcp {
		addrs = append(addrs, ma.StringCast(ip+"/tcp/0"))
	}
	return addrs
}

// listen prefers the last port to a random one, since others have saved it.
func listen(h host.Host, addr ma.Multiaddr, ports map[string]string) error {
	network := h.Network().(*swarm.Swarm) //nolint:forcetypeassert // it is our own host
	addr, _ = peer.SplitAddr(addr)        // as pasted from a status
	if len(addr) < 2 || protocol.Relayed(addr) || network.TransportForListening(addr) == nil {
		return invalid(fmt.Errorf("cannot listen on %s: a right address is /ip4/0.0.0.0/udp/4001/quic-v1 or /ip4/0.0.0.0/tcp/4001", addr))
	}
	kind, before := addr[1].Protocol().Name, network.ListenAddresses()
	err := errors.ErrUnsupported
	if last, lastErr := ma.NewComponent(kind, ports[kind]); lastErr == nil && addr[1].Value() == "0" {
		err = network.AddListenAddr(slices.Concat(addr[:1], ma.Multiaddr{*last}, addr[2:]))
	}
	if err != nil {
		err = network.AddListenAddr(addr)
	}
	if errors.Is(err, syscall.EADDRINUSE) {
		return fmt.Errorf("cannot listen on %s: the port is in use; stop what has it, or choose another (0 picks a free one)", addr)
	} else if err != nil {
		return fmt.Errorf("cannot listen on %s: %w", addr, err)
	}
	for _, bound := range network.ListenAddresses() {
		if !ma.Contains(before, bound) {
			ports[kind] = bound[1].Value()
		}
	}
	return nil
}
