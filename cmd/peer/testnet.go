package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ringkad/ringkad/testnet"
)

// testnetCLI is the state that the testnet commands share.
type testnetCLI struct {
	*cli
	testnet.Processes
}

func (c *cli) testnet() *cobra.Command {
	t := &testnetCLI{cli: c, Processes: testnet.Processes{Faulty: true}}
	cmd := parent(&cobra.Command{
		Use: "testnet", Short: "Run a swarm of real peers on this machine",
		Long: `Run a swarm of real peers on loopback. Peer I has the data folder DIR/I, from 0,
and its log is DIR/I/peer.log.`,
		Example: `  peer testnet up -n 24 --dir net
  peer put greeting hello --data net/3
  peer testnet kill 3 4 5 --dir net
  peer get greeting --data net/20
  peer testnet down --dir net`,
	},
		t.counted("up", "Start peers 0 to N-1, and leave them running once they are ready", 12, func(ctx context.Context, n int) ([]int, error) {
			return nil, t.Up(ctx, n)
		}),
		t.counted("add", "Start N more peers", 1, func(ctx context.Context, n int) ([]int, error) { return t.Add(ctx, n) }),
		t.numbered("kill", "End peers with SIGKILL", func(ctx context.Context, peers ...int) error { return t.Kill(ctx, peers...) }),
		t.numbered("start", "Start stopped peers again, with their identity, port and data", func(ctx context.Context, peers ...int) error { return t.Start(ctx, peers...) }),
		t.partition(), t.link(), t.heal(), t.churn(), t.scenario(), t.ui(),
		t.command("status", "", "List the peers", arguments(0, 0), func(ctx context.Context, _ []string) error { return t.list(ctx, nil) }),
		t.command("down", "", "Stop every peer, and keep the data", arguments(0, 0), t.down),
		c.sim(),
	)
	cmd.PersistentFlags().StringVar(&t.Dir, "dir", "ringkad-testnet", "the `folder` that holds the peers' data folders")
	_ = cmd.MarkPersistentFlagDirname("dir") // fails only for an unknown flag
	return cmd
}

func (t *testnetCLI) command(use, example, short string, args cobra.PositionalArgs, run func(context.Context, []string) error) *cobra.Command {
	name, _, _ := strings.Cut(use, " ")
	return &cobra.Command{
		Use: use, Short: short, Args: args, Example: "  peer testnet " + name + example + " --dir net",
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if t.Dir == "" {
				return usage(errors.New("--dir is empty"))
			}
			if name != "up" && len(t.Numbers()) == 0 {
				return fmt.Errorf("there is no testnet in %s; start one with: peer testnet up --dir %s", t.Dir, quoteForShell(t.Dir))
			}
			if t.Binary, err = os.Executable(); err != nil {
				return err
			}
			return run(cmd.Context(), args)
		},
	}
}

// counted is a command that starts -n peers, and lists them.
func (t *testnetCLI) counted(name, short string, n int, start func(context.Context, int) ([]int, error)) *cobra.Command {
	cmd := t.command(name, " -n 6", short, arguments(0, 0), func(ctx context.Context, _ []string) error {
		if n < 1 || n > testnet.MaxProcesses {
			return usage(fmt.Errorf("-n must be from 1 to %d, not %d", testnet.MaxProcesses, n))
		}
		started, err := start(ctx, n)
		if err != nil {
			return err
		}
		return t.list(ctx, started)
	})
	cmd.Flags().IntVarP(&n, "peers", "n", n, "the `number` of peers")
	return cmd
}

// numbered is a command that acts on the peers it names, and lists them.
func (t *testnetCLI) numbered(name, short string, act func(context.Context, ...int) error) *cobra.Command {
	return t.command(name+" I...", " 3 4", short, arguments(1, math.MaxInt), func(ctx context.Context, args []string) (err error) {
		peers := make([]int, len(args))
		for i, arg := range args {
			if peers[i], err = strconv.Atoi(arg); err != nil {
				return usage(fmt.Errorf("%q is not a peer's number, such as 3", arg))
			}
		}
		if err := act(ctx, peers...); err != nil {
			return err
		}
		return t.list(ctx, peers)
	})
}

func (t *testnetCLI) down(ctx context.Context, _ []string) error {
	if err := t.Down(ctx); err != nil {
		return err
	}
	return show(t.cli, map[string][]testnet.Process{"peers": t.Status(ctx)}, func(w io.Writer) {
		fmt.Fprintln(w, "every peer is stopped; their data is in", escape(t.Dir))
	})
}

// list shows the given peers, or all for nil.
func (t *testnetCLI) list(ctx context.Context, only []int) error {
	peers := slices.DeleteFunc(t.Status(ctx), func(p testnet.Process) bool { return only != nil && !slices.Contains(only, p.Number) })
	faults, err := t.Faults()
	if err != nil {
		return err
	}
	return show(t.cli, struct {
		Peers  []testnet.Process `json:"peers"`
		Faults testnet.Faults    `json:"faults,omitzero"`
	}{peers, faults}, func(w io.Writer) {
		columns(w, func(w io.Writer) {
			fmt.Fprintln(w, "peer\tstate\tpid\tknows\taddress")
			for _, p := range peers {
				if p.Running {
					fmt.Fprintf(w, "%d\t%s\t%d\t%d\t%s\n", p.Number, p.State, p.PID, p.Peers, strings.Join(p.Addrs, " "))
				} else {
					fmt.Fprintf(w, "%d\tstopped\t-\t-\t-\n", p.Number)
				}
			}
		})
		if !faults.None() {
			fmt.Fprintln(w, faults)
		}
	})
}
