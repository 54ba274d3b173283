package main

import (
	"context"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/ringkad/ringkad/testnet/sim"
)

const (
	maxSweep = 1000
	// simGarbage is the percentage of garbage that the heap may hold. Go's default would
	// double the gigabytes that a large swarm's tables take.
	simGarbage = 50
	maxSpares  = 1 << 30
)

func (c *cli) sim() *cobra.Command {
	config, sweep := sim.Usual(1000), ""
	parameters := simParameters(&config)
	cmd := &cobra.Command{
		Use: "sim", Short: "Simulate a swarm of up to 250,000 peers",
		Long: `Simulate a swarm, with the product's own decisions on a modelled network. The
same flags always give the same result, and no socket or file is opened.

Peers join, elect coordinators, look up, write and read. Then some crash or churn
while the reads go on, and at the end the keys are counted. 100,000 peers take
about 3 GB.`,
		Example: `  peer testnet sim -n 10000
  peer testnet sim --crash 0.5 --time 1m
  peer testnet sim -n 300 --uptime 10m --time 1h --repair off
  peer testnet sim --sweep loss=0,0.05,0.1,0.2 > loss.csv`,
		Args: arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			debug.SetGCPercent(simGarbage)
			if sweep != "" {
				return c.sweep(cmd.Context(), sweep, parameters, &config)
			} else if err := config.Check(); err != nil {
				return usage(err)
			}
			report, err := c.simulate(cmd.Context(), config, "")
			if err != nil {
				return err
			}
			return show(c, report, func(w io.Writer) { printSim(w, report) })
		},
	}
	cmd.Flags().SortFlags = false
	cmd.Flags().AddFlagSet(parameters)
	cmd.Flags().Var(parsed[string]{&sweep, notEmpty}, "sweep", "run once for each value of one of these flags, as `name=a,b,c`, and print CSV")
	return cmd
}

// simParameters returns the flags that a sweep can vary.
func simParameters(config *sim.Config) *pflag.FlagSet {
	flags := pflag.NewFlagSet("sim", pflag.ContinueOnError)
	flags.SortFlags = false
	flags.IntVarP(&config.Peers, "peers", "n", config.Peers, "the `number` of peers")
	flags.Uint64Var(&config.Seed, "seed", config.Seed, "the `number` that decides everything that is drawn")
	flags.Func("rtt", fmt.Sprintf("the round trip's `time`, or its range (default %v-%v)", config.MinRTT, config.MaxRTT), func(text string) (err error) {
		config.MinRTT, config.MaxRTT, err = parseRoundTrips(text)
		return err
	})
	flags.Float64Var(&config.Loss, "loss", config.Loss, "the `share` of packets that are lost, up to 0.5")
	flags.Float64Var(&config.Crash, "crash", config.Crash, "the `share` of peers that crash at once, up to 0.99")
	flags.DurationVar(&config.Uptime, "uptime", config.Uptime, "churn: the median `time` until a peer crashes and a new one joins")
	flags.DurationVar(&config.Time, "time", config.Time, "the simulated `time` from the crash to the last reads, and of churn")
	flags.StringVar((*string)(&config.Repair), "repair", string(config.Repair), "the `way` of repair: rings, alone or off")
	flags.Func("spares", "a table's memory for contacts beyond its buckets, in `bytes` (default 2MiB)", func(text string) error {
		bytes, err := parseSize("the value", text)
		if err == nil && bytes > maxSpares {
			return errors.New("it is over 1GiB")
		}
		config.SpareBytes = int(bytes)
		return err
	})
	flags.IntVar(&config.Ops, "ops", config.Ops, "the `number` of lookups, writes or reads in each stage")
	flags.IntVar(&config.Preload, "preload", config.Preload, "the `number` of keys for each peer that are stored beforehand")
	flags.IntVar(&config.Joined, "joined", config.Joined, "the `number` of peers that join by lookups (default: all of up to 1000, else 250)")
	return flags
}

func parseRoundTrips(text string) (least, most time.Duration, err error) {
	first, last, isRange := strings.Cut(text, "-")
	if !isRange {
		last = first
	}
	least, leastErr := time.ParseDuration(first)
	if most, err = time.ParseDuration(last); err != nil || leastErr != nil {
		return 0, 0, errors.New("a right one is 50ms or 20ms-180ms")
	}
	return least, most, nil
}

// sweep checks every value before the first run, and prints each row as its run ends.
func (c *cli) sweep(ctx context.Context, text string, parameters *pflag.FlagSet, config *sim.Config) error {
	name, values, configs, err := parseSweep(text, parameters, config)
	if err != nil {
		return usage(fmt.Errorf("--sweep: %w", err))
	}
	for i, config := range configs {
		report, err := c.simulate(ctx, config, fmt.Sprintf("%s %s (%d of %d): ", name, values[i], i+1, len(values)))
		if err != nil {
			return err
		}
		if err := show(c, report, func(w io.Writer) {
			names, figures := report.Columns()
			rows := [][]string{slices.Insert(names, 0, name), slices.Insert(figures, 0, values[i])}
			_ = csv.NewWriter(w).WriteAll(rows[min(i, 1):]) // w is a buffer
		}); err != nil {
			return err
		}
	}
	return nil
}

// parseSweep returns a configuration for each value. Parameters must be bound to config.
func parseSweep(text string, parameters *pflag.FlagSet, config *sim.Config) (name string, values []string, configs []sim.Config, _ error) {
	name, list, _ := strings.Cut(text, "=")
	flag := parameters.Lookup(name)
	if name == "n" {
		flag = parameters.ShorthandLookup(name)
	}
	switch values = strings.Split(list, ","); {
	case flag == nil:
		var names []string
		parameters.VisitAll(func(f *pflag.Flag) { names = append(names, f.Name) })
		return "", nil, nil, fmt.Errorf("%.40q is none of %s", name, strings.Join(names, ", "))
	case flag.Changed:
		return "", nil, nil, fmt.Errorf("--%s is given as well", flag.Name)
	case list == "":
		return "", nil, nil, errors.New("it has no values; a right one is loss=0,0.05,0.1")
	case len(values) > maxSweep:
		return "", nil, nil, fmt.Errorf("it has %d values, and the most is %d", len(values), maxSweep)
	}
	for _, value := range values {
		if err := parameters.Set(flag.Name, value); err != nil {
			return "", nil, nil, err
		} else if err := config.Check(); err != nil {
			return "", nil, nil, err
		}
		configs = append(configs, *config)
	}
	return flag.Name, values, configs, nil
}

// simulate shows each stage's progress if the log is a terminal. It ignores the errors
// of drawing, which change nothing about the result.
func (c *cli) simulate(ctx context.Context, config sim.Config, label string) (sim.Report, error) {
	if !isTerminal(c.log) {
		return sim.Run(ctx, config, nil)
	}
	const steps = 1000
	// A bar that is full draws no more, so this one has a step to spare.
	drawn := progressbar.NewOptions(steps+1, progressbar.OptionSetWriter(c.log), progressbar.OptionSetWidth(20),
		progressbar.OptionThrottle(80*time.Millisecond), progressbar.OptionSetPredictTime(false), progressbar.OptionSetElapsedTime(true))
	defer func() { _ = drawn.Clear() }()
	return sim.Run(ctx, config, func(p sim.Progress) {
		drawn.Describe(fmt.Sprintf("%s%-15s", label, p.Stage))
		_ = drawn.Set(int(p.Share * steps))
	})
}
