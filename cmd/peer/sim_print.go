package main

import (
	"fmt"
	"io"

	"github.com/ringkad/ringkad/testnet/sim"
)

func printSim(w io.Writer, r sim.Report) {
	fmt.Fprintf(w, "%d peers, seed %d: %.0f s simulated, in which %d crashed\n\n", r.Config.Peers, r.Config.Seed, r.Seconds, r.Crashed)
	columns(w, func(w io.Writer) {
		fmt.Fprintln(w, "operation\tdone\tfailed\thops\tmax hops\tp50 ms\tp90 ms\tp99 ms\trequests")
		for _, op := range r.Operations {
			if ms := op.Milliseconds; op.Done > 0 {
				fmt.Fprintf(w, "%s\t%d\t%d\t%.2f\t%.0f\t%.0f\t%.0f\t%.0f\t%.1f\n", op.Name, op.Done, op.Failed, op.Hops.Mean, op.Hops.Max, ms.P50, ms.P90, ms.P99, op.Requests)
			} else {
				fmt.Fprintf(w, "%s\t0\t%d\t-\t-\t-\t-\t-\t%.1f\n", op.Name, op.Failed, op.Requests)
			}
		}
	})
	fmt.Fprintln(w)
	columns(w, func(w io.Writer) {
		fmt.Fprintln(w, "for each peer\tmean\tmin\tp50\tp99\tmax")
		row := func(name string, s sim.Spread) {
			fmt.Fprintf(w, "%s\t%.1f\t%.0f\t%.0f\t%.0f\t%.0f\n", name, s.Mean, s.Min, s.P50, s.P99, s.Max)
		}
		row("table members", r.Table)
		row("keys stored", r.Stored)
		row("requests served", r.Served)
	})
	fmt.Fprintln(w)
	columns(w, func(w io.Writer) {
		recovery := func(what string, seconds *float64) {
			if seconds != nil {
				fmt.Fprintf(w, "\t%s: %.1f s after the crash\n", what, *seconds)
			} else if r.Config.Crash > 0 {
				fmt.Fprintf(w, "\t%s: not by the end\n", what)
			}
		}
		sent, keys, rings := r.Requests, r.Keys, r.Rings
		fmt.Fprintf(w, "requests\t%d joins, %d upkeep, %d operations, %d rings, %d repair\n", sent.Joins, sent.Upkeep, sent.Operations, sent.Rings, sent.Repair)
		fmt.Fprintf(w, "keys\t%d lost of %d, %d short of copies, %d copies pulled\n", keys.Lost, keys.Total, keys.Short, keys.Transfers)
		recovery("back on their 8 closest", keys.RepairSeconds)
		if r.Config.Repair == sim.Rings {
			fmt.Fprintf(w, "elections\t%d before the faults, %d since, %.1f tokens each\n", rings.FirstElections, rings.LaterElections, rings.Tokens)
			fmt.Fprintf(w, "rings\t%s, %s without one\n", plural(rings.Coordinators, "coordinator", "coordinators"), plural(rings.Leaderless, "peer", "peers"))
			recovery("a live coordinator for all", rings.FailoverSeconds)
		}
	})
}
