package main

import (
	"fmt"
	"io"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/ringkad/ringkad/internal/api"
	"github.com/ringkad/ringkad/node"
)

func (c *cli) ring() *cobra.Command {
	return &cobra.Command{
		Use:   "ring",
		Short: "Show this server's ring, its last election, and the state of repair",
		Long: `Show this server's ring, its last election, and the state of repair.

A ring is the servers whose positions start with one prefix. Its coordinator
only sets the pace of repair: reads and writes never wait for one.`,
		Example: "  peer ring\n  peer ring --json | jq -r .coordinator",
		Args:    arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			ring, err := c.client().Ring(cmd.Context())
			if err != nil {
				return err
			}
			return show(c, ring, func(w io.Writer) {
				if len(ring.Members) == 0 {
					fmt.Fprintln(w, "this peer is a client, and is in no ring")
					return
				}
				columns(w, func(w io.Writer) { printRing(w, ring) })
			})
		},
	}
}

func printRing(w io.Writer, r api.Ring) {
	fmt.Fprintf(w, "prefix\t%s*\nterm\t%d\n", r.Prefix, r.Term)
	if r.Coordinator == "" {
		fmt.Fprintln(w, "coordinator\tnone just now; members repair by themselves")
	} else {
		fmt.Fprintf(w, "coordinator\t%s\nelection\t%s\n", r.Coordinator, describeElection(r.Phases, r.Messages))
	}
	printRepair(w, r.Repair)
	fmt.Fprintf(w, "members\t%d\n", len(r.Members))
	for _, id := range r.Members {
		fmt.Fprintf(w, "\t%s\n", id)
	}
}

func describeElection(phases, messages int) string {
	return plural(phases, "phase", "phases") + ", " + plural(messages, "message", "messages")
}

func printRepair(w io.Writer, r node.Repair) {
	state := "idle"
	if r.Pulling {
		state = "fetching now"
	}
	if !r.LastRound.IsZero() {
		state += fmt.Sprintf("; the last round was %v ago", time.Since(r.LastRound).Round(time.Second))
	}
	fmt.Fprintf(w, "repair\t%s\n\trounds: %d as coordinator, %d alone\n", state, r.Rounds, r.AloneRounds)
	fmt.Fprintf(w, "\tfetched: %s, %s\n", plural(int(r.Pulled), "entry", "entries"), humanize.IBytes(uint64(r.PulledBytes)))
	fmt.Fprintf(w, "\tsurplus copies: %d kept, %d dropped\n", r.Surplus, r.Dropped)
}
