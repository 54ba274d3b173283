package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/netip"
	"runtime/debug"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/libp2p/go-libp2p/core/crypto"
	"github.com/spf13/cobra"

	"github.com/ringkad/ringkad/internal/api"
	"github.com/ringkad/ringkad/internal/settings"
	"github.com/ringkad/ringkad/node"
	"github.com/ringkad/ringkad/node/name"
	"github.com/ringkad/ringkad/node/share"
	"github.com/ringkad/ringkad/storage"
	"github.com/ringkad/ringkad/testnet"
)

type runFlags struct {
	file                  string
	log                   logFlags
	network               networkFlags
	private               privateFlags
	quota, publisherQuota string
	key                   crypto.PrivKey
	sharing               share.Config
	delegated             netip.AddrPort
	apiPort               uint16
	faulty                bool
}

func (c *cli) run() *cobra.Command {
	var f runFlags
	cmd := &cobra.Command{
		Use:   "run",
		Short: "Run a peer until it is interrupted",
		Long: `Run a peer until it is interrupted, and print its addresses.

With no --bootstrap it rejoins through the contacts it saved, or, the first
time, founds a swarm of one. Only "--swarm ipfs" calls public bootstrap peers.

Every flag is also a variable, such as RINGKAD_LOG_LEVEL, and a line of the
--config file, such as "log-level: debug". A flag beats a variable, which beats
the file.`,
		Example: `  peer run --listen /ip4/0.0.0.0/udp/4001/quic-v1
  peer run --bootstrap /ip4/192.168.1.10/udp/4001/quic-v1/p2p/12D3KooW...
  peer run --swarm ipfs --data ~/ipfs-peer
  peer run --config /etc/ringkad.yaml`,
		Args: arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			unknown, err := f.configure(cmd)
			if err != nil {
				return usage(err)
			}
			config, err := f.config()
			if err == nil && f.faulty {
				config.ListenUDP, err = testnet.FaultySockets(c.dir)
			}
			if err != nil {
				return usage(err)
			}
			if config.DataDir, config.Logger = c.dir, f.log.open(c.log); f.log.json {
				c.jsonLog = config.Logger
			}
			for _, name := range unknown {
				config.Logger.Warn("a variable is ignored, since no flag has its name", "variable", name)
			}
			f.sharing.Logger = config.Logger
			return c.serve(cmd.Context(), config, &f)
		},
	}
	f.network.register(cmd)
	f.private.register(cmd)
	f.log.register(cmd)
	flags := cmd.Flags()
	flags.Var(parsed[string]{&f.file, notEmpty}, "config", "a YAML `file` of these flags' names and values")
	_ = cmd.RegisterFlagCompletionFunc("config", cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault)) // fails only for an unknown flag
	flags.StringVar(&f.quota, "quota", humanize.IBytes(storage.DefaultQuota), "most `bytes` to hold for the swarm")
	flags.StringVar(&f.publisherQuota, "publisher-quota", humanize.IBytes(storage.DefaultPublisherQuota), "most `bytes` to hold for one publisher")
	rateFlag(cmd, &f.sharing.UploadRate, "upload-rate", "most `bytes` a second of shared files to send, such as 2MB (default: no cap)")
	rateFlag(cmd, &f.sharing.DownloadRate, "download-rate", "most `bytes` a second to fetch (default: no cap)")
	flags.Var(parsed[uint16]{&f.apiPort, parsePort}, "api-port", "the `port` of the API and its metrics, on 127.0.0.1 (default: a free one)")
	flags.Var(parsed[netip.AddrPort]{&f.delegated, parseHTTPAddr}, "delegated-routing", "serve Delegated Routing V1, with no token, on this `address`, such as 127.0.0.1:8190")
	keyFlag(cmd, &f.key)
	flags.BoolVar(&f.faulty, testnet.FaultyFlag, false, "obey the faults of the testnet that started this peer")
	_ = flags.MarkHidden(testnet.FaultyFlag) // fails only for an unknown flag
	return cmd
}

func (f *runFlags) config() (config node.Config, err error) {
	var errs [3]error
	errs[0] = errors.Join(f.network.apply(&config), f.private.apply(&config))
	config.Publisher = f.key
	config.Quota, errs[1] = parseSize("--quota", f.quota)
	config.PublisherQuota, errs[2] = parseSize("--publisher-quota", f.publisherQuota)
	return config, errors.Join(errs[:]...)
}

func parsePort(text string) (uint16, error) {
	port, err := strconv.ParseUint(text, 10, 16)
	if err != nil {
		return 0, errors.New("it is not a port: a right one is 4002")
	}
	return uint16(port), nil
}

func parseHTTPAddr(text string) (netip.AddrPort, error) {
	addr, err := netip.ParseAddrPort(strings.Replace(text, "localhost:", "127.0.0.1:", 1))
	if err != nil {
		return addr, errors.New("it is not an IP address and a port: a right one is 127.0.0.1:8190, or 0.0.0.0:8190 for everyone")
	}
	return addr, nil
}

func parseSize(flag, text string) (int64, error) {
	size, err := settings.ParseSize(text)
	if err != nil {
		return 0, fmt.Errorf("%s %w", flag, err)
	}
	return size, nil
}

func (c *cli) serve(ctx context.Context, config node.Config, f *runFlags) (err error) {
	// A join's garbage would leave the long-lived connections scattered over a large heap.
	usual := debug.SetGCPercent(joinGCPercent)
	n, err := node.New(ctx, config)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, n.Close()) }()
	shares, err := share.New(n, f.sharing)
	if err != nil {
		return err
	}
	defer shares.Close()
	names := name.New(n, name.Config{Logger: config.Logger})
	defer names.Close()
	server, err := api.Serve(n, shares, api.WithNames(names), api.WithPort(f.apiPort), api.WithDelegatedRouting(f.delegated), api.WithLog(config.Logger))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, server.Close()) }()
	status := server.Status()
	if err := show(c, status, func(w io.Writer) { fmt.Fprintln(w, strings.Join(status.Addrs, "\n")) }); err != nil {
		return err
	}
	config.Logger.Info("started", "id", status.ID.String(), "swarm", status.Swarm, "data", config.DataDir, "api", status.API)
	// Ready fails every 30 s while the swarm is out of reach.
	for ready := false; !ready && ctx.Err() == nil; {
		if ready = n.Ready(ctx) == nil; ctx.Err() == nil {
			logState(ctx, config.Logger, server.Status())
		}
	}
	debug.SetGCPercent(usual)
	trimWhenIdle(ctx)
	config.Logger.Info("stopping")
	return nil
}

func logState(ctx context.Context, log *slog.Logger, s api.Status) {
	level := slog.LevelInfo
	if s.State == node.CutOff {
		level = slog.LevelWarn
	}
	log.Log(ctx, level, describeState(s), "state", string(s.State), "peers", s.Peers)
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
					fmt.Fprintf(w, "reachability\t%s\n", s.Reachability)
					fmt.Fprintf(w, "addresses\t%s\n", strings.Join(s.Addrs, "\n\t"))
					fmt.Fprintf(w, "peers\t%d, and %s; %d known in all\n", s.Peers, plural(s.Servers, "ringkad server", "ringkad servers"), s.Known)
					fmt.Fprintf(w, "stored\t%s\napi\t%s\npid\t%d\n", humanize.IBytes(uint64(s.Stored)), s.API, s.PID)
					if s.Delegated != "" {
						fmt.Fprintf(w, "delegated routing\t%s\n", s.Delegated)
					}
				})
			})
		},
	}
}
