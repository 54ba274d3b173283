package main

import (
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/spf13/cobra"

	"github.com/ringkad/ringkad/internal/api"
	"github.com/ringkad/ringkad/node"
)

func (c *cli) trace() *cobra.Command {
	var p api.Params
	cmd := &cobra.Command{
		Use:   "trace KEY",
		Short: "Show a lookup hop by hop, and who holds the entry",
		Long: `Show a lookup hop by hop, and who holds the entry. It changes nothing.

"rank" orders the peers by distance from the key, and "bits" is how many
leading bits a peer's position shares with the key's.`,
		Example: "  peer trace greeting\n  peer trace greeting --json | jq '.holders | length'",
		Args:    arguments(1, 1),
	}
	byFlag(cmd, &p)
	return onKey(cmd, &p, func(ctx context.Context, _ []string) error {
		trace, err := c.client().Trace(ctx, p)
		if err != nil {
			return err
		}
		return show(c, trace, func(w io.Writer) {
			printVisits(w, trace.Visits, short)
			fmt.Fprintf(w, "\n%s\n", plural(len(trace.Holders), "holder", "holders"))
			for _, id := range trace.Holders {
				fmt.Fprintln(w, id)
			}
		})
	})
}

func printVisits(w io.Writer, visits []node.Visit, name func(peer.ID) string) {
	columns(w, func(w io.Writer) {
		fmt.Fprintln(w, "hop\tpeer\tvia\trank\tbits\tsent\ttook\toutcome")
		for _, v := range visits {
			via, took := "-", "-"
			if v.Via != "" {
				via = name(v.Via)
			}
			if v.Took > 0 {
				took = milliseconds(v.Took)
			}
			fmt.Fprintf(w, "%d\t%s\t%s\t%d\t%d\t%s\t%s\t%s\n", v.Hop, name(v.Peer), via, v.Rank, v.SharedBits, milliseconds(v.Sent), took, outcome(v, name))
		}
	})
}

func outcome(v node.Visit, name func(peer.ID) string) string {
	const mostShown = 3
	parts := []string{v.Outcome}
	if v.Behind {
		parts = append(parts, "still catching up")
	}
	for _, held := range v.Versions[:min(len(v.Versions), mostShown)] {
		parts = append(parts, fmt.Sprintf("holds version %d by %s (%s)", held.Sequence, name(held.Publisher), held.State))
	}
	if more := len(v.Versions) - mostShown; more > 0 {
		parts = append(parts, fmt.Sprintf("and %d more", more))
	}
	return strings.Join(parts, ", ")
}

func milliseconds(d time.Duration) string {
	return fmt.Sprintf("%.1f ms", float64(d)/float64(time.Millisecond))
}
