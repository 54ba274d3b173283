package main

import (
	"context"
	"fmt"
	"io"
	"math"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/ringkad/ringkad/internal/settings"
	"github.com/ringkad/ringkad/testnet"
)

func (t *testnetCLI) partition() *cobra.Command {
	cmd := t.command("partition PEERS...", " 0-3,7", "Cut groups of peers off from each other and from the rest", arguments(1, math.MaxInt), func(ctx context.Context, args []string) (err error) {
		sides := make([]testnet.Peers, len(args))
		for i, arg := range args {
			if sides[i], err = testnet.ParsePeers(arg); err != nil {
				return usage(err)
			}
		}
		return t.changeFaults(ctx, func(f testnet.Faults) testnet.Faults { return f.Partition(sides...) })
	})
	cmd.Long = `Cut groups of peers off. Each argument is one side, such as 0-3,7, and the peers
that are not named are one more. It replaces the last partition, and "heal" ends it.`
	return cmd
}

func (t *testnetCLI) link() *cobra.Command {
	var link testnet.Impairment
	cmd := t.command("link [PEERS]", " --delay 40ms --jitter 10ms --loss 2%", "Delay and drop the packets of some peers, or of all", arguments(0, 1), func(ctx context.Context, args []string) (err error) {
		if len(args) > 0 {
			if link.Peers, err = testnet.ParsePeers(args[0]); err != nil {
				return usage(err)
			}
		}
		return t.changeFaults(ctx, func(f testnet.Faults) testnet.Faults { return f.Impair(link) })
	})
	cmd.Long = `Delay and drop the packets to and from PEERS, such as 0-3,7, or between all peers.
It acts in each direction, so a round trip takes twice the delay. It replaces what
was set for those peers, and "heal" ends it.`
	timeFlag(cmd, &link.Delay, "delay", "hold each packet for this `time`")
	timeFlag(cmd, &link.Jitter, "jitter", "vary the delay by up to this `time`, either way")
	cmd.Flags().Var(parsed[float64]{&link.Loss, settings.ParsePercent}, "loss", "drop this `percentage` of packets, such as 2%")
	cmd.MarkFlagsOneRequired("delay", "jitter", "loss")
	return cmd
}

func timeFlag(cmd *cobra.Command, value *time.Duration, name, help string) {
	if *value != 0 {
		help += fmt.Sprintf(" (default %v)", *value)
	}
	cmd.Flags().Var(parsed[time.Duration]{value, settings.ParseTime}, name, help)
}

func (t *testnetCLI) heal() *cobra.Command {
	return t.command("heal", "", "End the partition, and every delay and loss", arguments(0, 0), func(ctx context.Context, _ []string) error {
		return t.setFaults(ctx, testnet.Faults{})
	})
}

func (t *testnetCLI) changeFaults(ctx context.Context, change func(testnet.Faults) testnet.Faults) error {
	faults, err := t.Faults()
	if err != nil {
		return err
	} else if len(t.Live()) == 0 {
		return fmt.Errorf("no peer is running in %s; start them with: peer testnet up --dir %s", t.Dir, quoteForShell(t.Dir))
	}
	return t.setFaults(ctx, change(faults))
}

func (t *testnetCLI) setFaults(ctx context.Context, faults testnet.Faults) error {
	if err := faults.Check(); err != nil {
		return usage(err)
	} else if err := t.SetFaults(ctx, faults); err != nil {
		return err
	}
	return show(t.cli, faults, func(w io.Writer) { fmt.Fprintln(w, faults) })
}

func (t *testnetCLI) churn() *cobra.Command {
	churn := testnet.Churn{Every: 5 * time.Second, Down: testnet.DefaultDown, For: time.Minute}
	cmd := t.command("churn", " --every 2s --down 10s --for 5m", "Kill peers at random for a while, and bring them back", arguments(0, 0), func(ctx context.Context, _ []string) error {
		if err := churn.Check(); err != nil {
			return usage(err)
		}
		var printing sync.Mutex
		return churn.Run(ctx, t.Processes, func(change testnet.Change) {
			printing.Lock()
			defer printing.Unlock()
			// The peers must come back even if nobody reads this.
			_ = show(t.cli, change, func(w io.Writer) { fmt.Fprintln(w, change.Action, change.Peer) })
		})
	})
	cmd.Long = `Kill peers at random, and bring each back or replace it. A majority always stays.
When the time is over, or it is interrupted, it first makes up for those that are down.`
	timeFlag(cmd, &churn.Every, "every", "the `time` between two kills")
	timeFlag(cmd, &churn.Down, "down", "the `time` for which a killed peer is missed")
	timeFlag(cmd, &churn.For, "for", "the `time` for which to go on")
	flags := cmd.Flags()
	flags.BoolVar(&churn.Replace, "replace", false, "add a new peer for each, and leave the killed one stopped")
	flags.Var(parsed[testnet.Peers]{&churn.Spare, testnet.ParsePeers}, "spare", "`peers` never to kill, such as 0-3,7")
	flags.Uint64Var(&churn.Seed, "seed", 0, "the `number` that decides who is killed")
	return cmd
}
