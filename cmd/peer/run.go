package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math"
	"runtime/debug"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/libp2p/go-libp2p/core/crypto"
	"github.com/libp2p/go-libp2p/core/peer"
	ma "github.com/multiformats/go-multiaddr"
	"github.com/spf13/cobra"

	"github.com/ringkad/ringkad/internal/api"
	"github.com/ringkad/ringkad/node"
	"github.com/ringkad/ringkad/node/share"
	"github.com/ringkad/ringkad/protocol"
	"github.com/ringkad/ringkad/storage"
)

type runFlags struct {
	listen, bootstrap                  []string
	swarm, mode, quota, publisherQuota string
	key                                crypto.PrivKey
	sharing                            share.Config
	found, wholeSwarm, streamsOnly     bool
}

func (c *cli) run() *cobra.Command {
	var f runFlags
	cmd := &cobra.Command{
		Use:   "run",
		Short: "Run a peer until it is interrupted",
		Long: `Run a peer until it is interrupted, and print its addresses.

With no --bootstrap it rejoins through the contacts it saved, or, the first
time, founds a swarm of one. Only "--swarm ipfs" calls public bootstrap peers.`,
		Example: `  peer run --listen /ip4/0.0.0.0/udp/4001/quic-v1
  peer run --bootstrap /ip4/192.168.1.10/udp/4001/quic-v1/p2p/12D3KooW...
  peer run --swarm ipfs --data ~/ipfs-peer`,
		Args: arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			config, err := f.config()
			if err != nil {
				return usage(err)
			}
			config.DataDir, config.Logger = c.dir, slog.New(slog.NewTextHandler(c.log, nil))
			f.sharing.Logger = config.Logger
			return c.serve(cmd.Context(), config, f.sharing)
		},
	}
	flags := cmd.Flags()
	flags.StringSliceVar(&f.listen, "listen", nil, "`multiaddr` to listen on; may be repeated (default: QUIC on every interface, on the last port or a free one)")
	flags.StringSliceVar(&f.bootstrap, "bootstrap", nil, "`multiaddr` of a peer to join through, ending in /p2p/ID; may be repeated")
	flags.StringVar(&f.swarm, "swarm", string(protocol.DefaultSwarm), "the swarm's `name`; ipfs is the public IPFS swarm, ipfs/lan is Kubo's LAN swarm")
	flags.StringVar(&f.mode, "mode", node.Auto.String(), "auto, client or server")
	flags.BoolVar(&f.found, "found", false, "forget all other servers, and start the swarm again alone")
	flags.BoolVar(&f.wholeSwarm, "whole-swarm", false, "keep every server in memory, so that lookups take one hop")
	flags.BoolVar(&f.streamsOnly, "streams-only", false, "send and answer no datagrams, only libp2p streams")
	flags.StringVar(&f.quota, "quota", humanize.IBytes(storage.DefaultQuota), "most `bytes` to hold for the swarm")
	flags.StringVar(&f.publisherQuota, "publisher-quota", humanize.IBytes(storage.DefaultPublisherQuota), "most `bytes` to hold for one publisher")
	rateFlag(cmd, &f.sharing.UploadRate, "upload-rate", "most `bytes` a second of shared files to send, such as 2MB (default: no cap)")
	rateFlag(cmd, &f.sharing.DownloadRate, "download-rate", "most `bytes` a second to fetch (default: no cap)")
	keyFlag(cmd, &f.key)
	cmd.MarkFlagsMutuallyExclusive("found", "bootstrap")
	// These fail only for an unknown flag.
	_ = cmd.RegisterFlagCompletionFunc("mode", cobra.FixedCompletions([]string{"auto", "client", "server"}, cobra.ShellCompDirectiveNoFileComp))
	_ = cmd.RegisterFlagCompletionFunc("swarm", cobra.FixedCompletions([]string{"ringkad", "ipfs", "ipfs/lan"}, cobra.ShellCompDirectiveNoFileComp))
	return cmd
}

func (f *runFlags) config() (config node.Config, err error) {
	config.Swarm, config.Found, config.Publisher = f.swarm, f.found, f.key
	config.WholeSwarm, config.StreamsOnly = f.wholeSwarm, f.streamsOnly
	var errs [6]error
	var swarm protocol.Swarm
	swarm, errs[0] = protocol.ParseSwarm(f.swarm)
	config.Mode, errs[1] = node.ParseMode(f.mode)
	config.Listen, errs[2] = parseAddrs("--listen", f.listen, "/ip4/0.0.0.0/udp/4001/quic-v1")
	config.Bootstrap, errs[3] = parseBootstrap(f.bootstrap)
	config.Quota, errs[4] = parseSize("--quota", f.quota)
	config.PublisherQuota, errs[5] = parseSize("--publisher-quota", f.publisherQuota)
	if swarm == protocol.PublicIPFS && f.bootstrap == nil && !f.found {
		config.Bootstrap = node.IPFSBootstrap()
	}
	return config, errors.Join(errs[:]...)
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

func parseSize(flag, text string) (int64, error) {
	size, err := humanize.ParseBytes(text)
	// A comma is a decimal mark to some, and would be read as a thousands mark.
	if err != nil || size == 0 || size > math.MaxInt64 || strings.Contains(text, ",") {
		return 0, fmt.Errorf("%s %q is not a size: a right one is 500MB or 1.5GiB", flag, text)
	}
	return int64(size), nil
}

func (c *cli) serve(ctx context.Context, config node.Config, sharing share.Config) (err error) {
	// A join's garbage would leave the long-lived connections scattered over a large heap.
	usual := debug.SetGCPercent(joinGCPercent)
	n, err := node.New(ctx, config)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, n.Close()) }()
	shares, err := share.New(n, sharing)
	if err != nil {
		return err
	}
	defer shares.Close()
	server, err := api.Serve(n, shares)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, server.Close()) }()
	status := server.Status()
	if err := show(c, status, func(w io.Writer) { fmt.Fprintln(w, strings.Join(status.Addrs, "\n")) }); err != nil {
		return err
	}
	// Ready fails every 30 s while the swarm is out of reach.
	for ready := false; !ready && ctx.Err() == nil; {
		if ready = n.Ready(ctx) == nil; ctx.Err() == nil {
			fmt.Fprintln(c.log, describeState(server.Status()))
		}
	}
	debug.SetGCPercent(usual)
	trimWhenIdle(ctx)
	return nil
}

func describeState(s api.Status) string {
	switch s.State {
	case node.Alone:
		return "ready, alone in a swarm of one; others can join with --bootstrap and one of its addresses"
	case node.Joined:
		return "ready, and knows " + plural(s.Peers, "peer", "peers")
	case node.CutOff:
		return "cut off from the swarm, and still trying; if the other servers are gone for good, restart with --found"
	default:
		return string(s.State)
	}
}

func (c *cli) status() *cobra.Command {
	return &cobra.Command{
		Use:     "status",
		Short:   "Show the running peer's id, addresses and state",
		Example: "  peer status\n  peer status --json | jq -r '.addrs[0]'",
		Args:    arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			s, err := api.Client{Dir: c.dir}.Status(cmd.Context())
			if err != nil {
				return err
			}
			role := "client"
			if s.Serving {
				role = "server"
			}
			return show(c, s, func(w io.Writer) {
				columns(w, func(w io.Writer) {
					fmt.Fprintf(w, "id\t%s\nswarm\t%s, as a %s\nstate\t%s\n", s.ID, s.Swarm, role, describeState(s))
					fmt.Fprintf(w, "addresses\t%s\n", strings.Join(s.Addrs, "\n\t"))
					fmt.Fprintf(w, "peers\t%d, and %s; %d known in all\n", s.Peers, plural(s.Servers, "ringkad server", "ringkad servers"), s.Known)
					fmt.Fprintf(w, "stored\t%s\napi\t%s\npid\t%d\n", humanize.IBytes(uint64(s.Stored)), s.API, s.PID)
				})
			})
		},
	}
}
