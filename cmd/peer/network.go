package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/libp2p/go-libp2p/core/peer"
	ma "github.com/multiformats/go-multiaddr"
	"github.com/spf13/cobra"

	"github.com/ringkad/ringkad/node"
	"github.com/ringkad/ringkad/protocol"
)

// networkFlags are those of "peer run" that say which swarm to join, and how.
type networkFlags struct {
	listen, bootstrap              []string
	swarm, mode                    string
	found, wholeSwarm, streamsOnly bool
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
	cmd.MarkFlagsMutuallyExclusive("found", "bootstrap")
	// These fail only for an unknown flag.
	_ = cmd.RegisterFlagCompletionFunc("mode", cobra.FixedCompletions([]string{"auto", "client", "server"}, cobra.ShellCompDirectiveNoFileComp))
	_ = cmd.RegisterFlagCompletionFunc("swarm", cobra.FixedCompletions([]string{"ringkad", "ipfs", "ipfs/lan"}, cobra.ShellCompDirectiveNoFileComp))
}

func (f *networkFlags) apply(config *node.Config) error {
	config.Swarm, config.Found, config.WholeSwarm, config.StreamsOnly = f.swarm, f.found, f.wholeSwarm, f.streamsOnly
	var errs [4]error
	var swarm protocol.Swarm
	swarm, errs[0] = protocol.ParseSwarm(f.swarm)
	config.Mode, errs[1] = node.ParseMode(f.mode)
	config.Listen, errs[2] = parseAddrs("--listen", f.listen, "/ip4/0.0.0.0/udp/4001/quic-v1")
	config.Bootstrap, errs[3] = parseBootstrap(f.bootstrap)
	if swarm == protocol.PublicIPFS && f.bootstrap == nil && !f.found {
		config.Bootstrap = node.IPFSBootstrap()
	}
	return errors.Join(errs[:]...)
}

func parseAddrs(flag string, texts []string, example string) (addrs []ma.Multiaddr, err error) {
	if texts != nil && len(texts) == 0 {
		texts = []string{""} // an unset shell variable must not found a swarm
	}
	for _, text := range texts {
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
