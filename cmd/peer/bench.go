package main

import (
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/ringkad/ringkad/internal/bench"
)

func (c *cli) bench() *cobra.Command {
	var config bench.Config
	var size string
	cmd := &cobra.Command{
		Use:   "bench",
		Short: "Measure the swarm's throughput and latency",
		Long: `Measure the swarm through the running peer: lookups of the closest peers, then
puts, gets and deletes under fresh keys. Times include the local HTTP API.

It deletes what it wrote, also when it is interrupted. If it is killed, the
entries expire by themselves, after 3 minutes with the default --time. It loads
every server of the swarm, so mind whose they are.`,
		Example: "  peer bench\n  peer bench -n 200 --size 64KiB\n  peer bench --concurrency 1 --json",
		Args:    arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			bytes, err := parseSize("--size", size)
			if config.Size = int(min(bytes, bench.MaxBytes)); err == nil {
				err = config.Check()
			}
			if err != nil {
				return usage(err)
			}
			report, err := bench.Run(cmd.Context(), c.client(), config, func(p bench.Phase) {
				if isTerminal(c.log) {
					fmt.Fprintf(c.log, "%s: %d done\n", p.Operation, p.Done)
				}
			})
			if len(report.Phases) == 0 {
				return err
			}
			if len(report.Phases) == 1 && err == nil {
				fmt.Fprintln(c.log, "peer: this swarm has no ringkad server, so only lookups were measured")
			} else if report.Left > 0 {
				fmt.Fprintf(c.log, "peer: %s could not be deleted, and will expire by %s\n", plural(report.Left, "entry", "entries"), report.Expires.Local().Format(time.TimeOnly))
			}
			return errors.Join(err, show(c, report, func(w io.Writer) { listPhases(w, report.Phases) }))
		},
	}
	flags := cmd.Flags()
	flags.IntVarP(&config.Count, "count", "n", 1000, "how many of each operation, up to 100000")
	flags.IntVarP(&config.Concurrency, "concurrency", "c", 16, "how many at once, up to 256")
	flags.StringVar(&size, "size", "100B", "`bytes` in a value, up to 64KiB")
	flags.DurationVar(&config.Time, "time", 15*time.Second, "stop each operation after this long, up to 10m")
	return cmd
}

func listPhases(w io.Writer, phases []bench.Phase) {
	const row = "%-9v %7v %7v %10v %9v %9v %9v %9v\n"
	fmt.Fprintf(w, row, "operation", "done", "failed", "per second", "p50 ms", "p90 ms", "p99 ms", "max ms")
	ms := func(value float64) string { return fmt.Sprintf("%.2f", value) }
	for _, p := range phases {
		fmt.Fprintf(w, row, p.Operation, p.Done, p.Failed, fmt.Sprintf("%.1f", p.PerSecond), ms(p.P50), ms(p.P90), ms(p.P99), ms(p.Max))
	}
}
