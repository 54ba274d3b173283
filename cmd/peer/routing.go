package main

import (
	"context"
	"fmt"
	"io"

	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/spf13/cobra"

	"github.com/ringkad/ringkad/internal/api"
	"github.com/ringkad/ringkad/protocol"
)

const exampleCID = "bafkreifjjcie6lypi6ny7amxnfftagclbuxndqonfipmb64f2km2devei4"

// onArgument completes a command whose one argument is parsed into value.
func onArgument[T any](cmd *cobra.Command, value *T, parse func(string) (T, error), run func(context.Context) error) *cobra.Command {
	cmd.Args = arguments(1, 1)
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if *value, err = parse(args[0]); err != nil {
			return usage(err)
		}
		return run(cmd.Context())
	}
	return cmd
}

func (c *cli) provide() *cobra.Command {
	var p api.Params
	var stop bool
	cmd := &cobra.Command{
		Use:   "provide CID",
		Short: "Announce that this peer provides some content",
		Long: `Announce to the 20 closest servers that this peer provides some content. The
peer repeats that, across restarts, until --stop. It does not serve the content;
"peer share" does both.`,
		Example: "  peer provide " + exampleCID + "\n  peer provide --stop " + exampleCID,
	}
	cmd.Flags().BoolVar(&stop, "stop", false, "stop announcing; others forget within 48 hours")
	return onArgument(cmd, &p.CID, api.ParseCID, func(ctx context.Context) error {
		if stop {
			done, err := c.client().Unprovide(ctx, p)
			if err != nil {
				return ifNone(err, "this peer does not announce %s", p.CID)
			}
			return show(c, done, func(w io.Writer) { fmt.Fprintln(w, "no longer announced; others forget within 48 hours") })
		}
		done, err := c.client().Provide(ctx, p)
		if err != nil {
			return err
		}
		return show(c, done, func(w io.Writer) { fmt.Fprintln(w, "announced to", plural(done.Copies, "server", "servers")) })
	})
}

func (c *cli) providers() *cobra.Command {
	var p api.Params
	cmd := &cobra.Command{
		Use: "providers CID", Short: "List the peers that provide some content",
		Example: "  peer providers " + exampleCID + "\n  peer providers --limit 1 " + exampleCID,
	}
	limitFlag(cmd, &p.Limit, "providers")
	return onArgument(cmd, &p.CID, api.ParseCID, func(ctx context.Context) error {
		found, err := c.client().Providers(ctx, p)
		if err != nil {
			return ifNone(err, "nobody provides %s", p.CID)
		}
		return show(c, found, func(w io.Writer) { listPeers(w, found.Peers...) })
	})
}

func (c *cli) findPeer() *cobra.Command {
	var id peer.ID
	cmd := &cobra.Command{
		Use: "findpeer ID", Short: "Find a peer's addresses",
		Example: "  peer findpeer 12D3KooWLU2znyJMtDiHArqAGbZn8CgUGp92kxDBtefftEEaHSZS",
	}
	return onArgument(cmd, &id, api.ParsePeer, func(ctx context.Context) error {
		found, err := c.client().FindPeer(ctx, api.Params{ID: id.String()})
		if err != nil {
			return ifNone(err, "the swarm does not know peer %s", id)
		}
		return show(c, found, func(w io.Writer) { listPeers(w, found) })
	})
}

func (c *cli) closest() *cobra.Command {
	var p api.Params
	cmd := &cobra.Command{
		Use: "closest KEY", Short: "List the 20 other peers closest to a key, nearest first",
		Example: "  peer closest greeting",
	}
	parse := func(key string) (string, error) { return key, protocol.CheckKey(key, "") }
	return onArgument(cmd, &p.Key, parse, func(ctx context.Context) error {
		found, err := c.client().Closest(ctx, p)
		if err != nil {
			return err
		}
		if len(found.Peers) == 0 {
			fmt.Fprintln(c.log, "peer: this peer is alone in its swarm")
		}
		return show(c, found, func(w io.Writer) { listPeers(w, found.Peers...) })
	})
}

// listPeers treats addresses as other people's text: a DNS name can hold anything.
func listPeers(w io.Writer, peers ...api.Peer) {
	for _, p := range peers {
		fmt.Fprint(w, p.ID)
		for _, addr := range p.Addrs {
			fmt.Fprint(w, " ", word(addr))
		}
		fmt.Fprintln(w)
	}
}
