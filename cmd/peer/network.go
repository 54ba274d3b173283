package main

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"

	"github.com/libp2p/go-libp2p/core/peer"
	ma "github.com/multiformats/go-multiaddr"
	"github.com/spf13/cobra"

	"github.com/ringkad/ringkad/node"
	"github.com/ringkad/ringkad/protocol"
)

// networkFlags are those of "peer run" that say which swarm to join, and how.
type networkFlags struct {
	listen, bootstrap, announce, deny []string
	swarm, mode, reachability         string
	mdns, upnp, noRelay               bool
	found, wholeSwarm, streamsOnly    bool
}

func (f *networkFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringSliceVar(&f.listen, "listen", nil, "`multiaddr` to listen on; may be repeated (default: QUIC on every interface, on the last port or a free one)")
	flags.StringSliceVar(&f.bootstrap, "bootstrap", nil, "`multiaddr` of a peer to join through, ending in /p2p/ID; may be repeated")
	flags.StringVar(&f.swarm, "swarm", string(protocol.DefaultSwarm), "the swarm's `name`; ipfs is the public IPFS swarm, ipfs/lan is Kubo's LAN swarm")
	flags.StringVar(&f.mode, "mode", node.Auto.String(), "auto, client or server")
	flags.BoolVar(&f.found, "found", false, "forget all other servers, and start the swarm again alone")
	flags.BoolVar(&f.wholeSwarm, "whole-swarm", false, "keep every server in memory, so that lookups take one hop")
	flags.BoolVar(&f.streamsOnly, "streams-only", false, "send and answer no datagrams, only libp2p streams")
	flags.StringSliceVar(&f.announce, "announce", nil, "`multiaddr` to advertise in place of the public ones found, as for a forwarded port; may be repeated")
	flags.StringSliceVar(&f.deny, "deny", nil, "`range` of addresses never to dial or answer, such as 10.0.0.0/8; may be repeated")
	flags.StringVar(&f.reachability, "reachability", node.Unknown.String(), "public or private, if you know; unknown asks other peers")
	flags.BoolVar(&f.mdns, "mdns", false, "find the swarm's peers on the LAN, and be found, by multicast")
	flags.BoolVar(&f.upnp, "upnp", false, "ask the router to forward the ports, by UPnP or NAT-PMP")
	flags.BoolVar(&f.noRelay, "no-relay", false, "do not relay for peers behind NATs")
	cmd.MarkFlagsMutuallyExclusive("found", "bootstrap")
	// These fail only for an unknown flag.
	_ = cmd.RegisterFlagCompletionFunc("mode", cobra.FixedCompletions([]string{"auto", "client", "server"}, cobra.ShellCompDirectiveNoFileComp))
	_ = cmd.RegisterFlagCompletionFunc("reachability", cobra.FixedCompletions([]string{"public", "private", "unknown"}, cobra.ShellCompDirectiveNoFileComp))
	_ = cmd.RegisterFlagCompletionFunc("swarm", cobra.FixedCompletions([]string{"ringkad", "ipfs", "ipfs/lan"}, cobra.ShellCompDirectiveNoFileComp))
}

func (f *networkFlags) apply(config *node.Config) error {
	config.Swarm, config.Found, config.WholeSwarm, config.StreamsOnly = f.swarm, f.found, f.wholeSwarm, f.streamsOnly
	config.MDNS, config.UPnP, config.NoRelay = f.mdns, f.upnp, f.noRelay
	var errs [7]error
	var swarm protocol.Swarm
	swarm, errs[0] = protocol.ParseSwarm(f.swarm)
	config.Mode, errs[1] = node.ParseMode(f.mode)
	config.Listen, errs[2] = parseAddrs("--listen", f.listen, "/ip4/0.0.0.0/udp/4001/quic-v1")
	config.Bootstrap, errs[3] = parseBootstrap(f.bootstrap)
	config.Announce, errs[4] = parseAddrs("--announce", f.announce, "/ip4/203.0.113.7/udp/4001/quic-v1")
	config.Deny, errs[5] = parseRanges(f.deny)
	errs[6] = config.Reachability.UnmarshalText([]byte(f.reachability))
	if swarm == protocol.PublicIPFS && f.bootstrap == nil && !f.found {
		config.Bootstrap = node.IPFSBootstrap()
	}
	return errors.Join(errs[:]...)
}

// given keeps an empty value, which cobra drops. An unset shell variable must not
// found a swarm, or lift a filter.
func given(texts []string) []string {
	if texts != nil && len(texts) == 0 {
		return []string{""}
	}
	return texts
}

func parseRanges(texts []string) (ranges []netip.Prefix, err error) {
	for _, text := range given(texts) {
		network, err := netip.ParsePrefix(strings.TrimSpace(text))
		if err != nil {
			return nil, fmt.Errorf("--deny %q is not a range: a right one is 10.0.0.0/8, 192.0.2.7/32 or fc00::/7", text)
		}
		ranges = append(ranges, network)
	}
	return ranges, nil
}

func parseAddrs(flag string, texts []string, example string) (addrs []ma.Multiaddr, err error) {
	for _, text := range given(texts) {
		addr, err := ma.NewMultiaddr(strings.TrimSpace(text))
		if err != nil {
			return nil, fmt.Errorf("%s %q is not a multiaddr: a right one is %s", flag, text, example)
		}
		addrs = append(addrs, addr)
	}
	return addrs, nil
}

func parseBootstrap(texts []string) ([]peer.AddrInfo, error) {
	const example = "/ip4/192.168.1.10/udp/4001/quic-v1/p2p/12D3KooWLU2znyJMtDiHArqAGbZn8CgUGp92kxDBtefftEEaHSZS"
	addrs, err := parseAddrs("--bootstrap", texts, example)
	if err != nil {
		return nil, err
	}
	for _, addr := range addrs {
		if where, id := peer.SplitAddr(addr); id == "" || len(where) == 0 {
			return nil, fmt.Errorf("--bootstrap %s needs an address and /p2p/ID, as \"peer status\" prints them: a right one is %s", addr, example)
		}
	}
	return peer.AddrInfosFromP2pAddrs(addrs...)
}
