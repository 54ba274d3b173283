package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/spf13/cobra"

	"github.com/ringkad/ringkad/internal/task"
	"github.com/ringkad/ringkad/node"
	"github.com/ringkad/ringkad/testnet"
)

const (
	demoPeers          = 32
	demoKey, demoValue = "greeting", "hello, swarm"
	demoLimit          = 5 * time.Minute // it takes about 20 s
)

func (c *cli) demo() *cobra.Command {
	return &cobra.Command{
		Use:     "demo",
		Short:   "Watch a local swarm store a value, lose peers and repair itself",
		Long:    "Watch a swarm on loopback store a value, lose its publisher and a coordinator,\nelect another and restore the copies. It leaves nothing behind.",
		Example: "  peer demo",
		Args:    arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			ctx, cancel := context.WithTimeout(cmd.Context(), demoLimit)
			defer cancel()
			d := &demo{story: c.out}
			if c.json {
				d.story = c.log
			}
			d.say("Starting %d peers, on UDP ports of 127.0.0.1. They form rings, which elect coordinators.\n", demoPeers)
			if d.swarm, err = testnet.Start(ctx, testnet.Config{Peers: demoPeers, Seed: uint64(time.Now().UnixNano())}); err != nil {
				return err
			}
			if err := errors.Join(d.run(ctx), d.swarm.Close()); err != nil {
				return err
			}
			return show(c, d.result, func(w io.Writer) { fmt.Fprintln(w, "\nNext, a swarm of your own: peer testnet --help") })
		},
	}
}

type demo struct {
	swarm  *testnet.Swarm
	story  io.Writer
	result struct {
		Value  string     `json:"value"`
		Killed []int      `json:"killed"`
		Trace  node.Trace `json:"trace"`
	}
}

func (d *demo) say(format string, args ...any) { fmt.Fprintf(d.story, format+"\n", args...) }

func (d *demo) name(id peer.ID) string { return fmt.Sprintf("peer %d", d.swarm.Number(id)) }

func (d *demo) numbers(ids []peer.ID) (numbers []int) {
	for _, id := range ids {
		numbers = append(numbers, d.swarm.Number(id))
	}
	return numbers
}

func (d *demo) run(ctx context.Context) error {
	if err := d.showRings(ctx); err != nil {
		return err
	}
	const publisher = demoPeers - 1
	start := time.Now()
	receipt, err := d.swarm.Node(publisher).Publish(ctx, demoKey, []byte(demoValue))
	if err != nil {
		return err
	}
	d.say("\nPeer %d puts %q = %q. After %s, %d of %d holders have confirmed.",
		publisher, demoKey, demoValue, milliseconds(time.Since(start)), receipt.Copies, receipt.Holders)
	holders, err := d.awaitCopies(ctx, receipt.Holders)
	if err != nil {
		return err
	}
	d.say("The holders are the peers closest to the key: %v.", holders)

	coordinator := d.swarm.Number(d.swarm.Node(holders[0]).Ring().Coordinator)
	d.say("\nCrash: the publisher (%d), the coordinator of the key's ring (%d), and two holders (%d and %d).", publisher, coordinator, holders[0], holders[1])
	d.result.Killed, start = slices.Compact(slices.Sorted(slices.Values([]int{publisher, coordinator, holders[0], holders[1]}))), time.Now()
	if err := d.swarm.Kill(d.result.Killed...); err != nil {
		return err
	}
	d.say("Nobody reads the value, so only repair can bring its copies back. The lease runs out...\n")
	if err := d.showRings(ctx); err != nil {
		return err
	}
	restored, err := d.awaitCopies(ctx, receipt.Holders)
	if err != nil {
		return err
	}
	d.say("\n%.1f s after the crash there are %d copies again: %v.", time.Since(start).Seconds(), len(restored), restored)
	return d.readBack(ctx, slices.DeleteFunc(d.swarm.Live(), func(i int) bool { return slices.Contains(restored, i) })[0])
}

// until polls, and returns the last complaint if ctx ends first.
func until(ctx context.Context, check func() error) error {
	for {
		if err := check(); err == nil || !task.Sleep(ctx, 200*time.Millisecond) {
			return errors.Join(err, ctx.Err())
		}
	}
}

// showRings waits until every ring agrees on a coordinator.
func (d *demo) showRings(ctx context.Context) error {
	if err := until(ctx, func() error { return testnet.CheckRings(d.swarm.Rings()) }); err != nil {
		return err
	}
	columns(d.story, func(w io.Writer) {
		fmt.Fprintln(w, "ring\tmembers\tcoordinator\tterm\tits election")
		rings := slices.SortedFunc(maps.Values(d.swarm.Rings()), func(a, b node.Ring) int {
			return cmp.Or(cmp.Compare(a.Prefix, b.Prefix), b.Messages-a.Messages)
		})
		for _, r := range slices.CompactFunc(rings, func(a, b node.Ring) bool { return a.Prefix == b.Prefix }) {
			fmt.Fprintf(w, "%s*\t%d\t%s\t%d\t%s\n", r.Prefix, len(r.Members), d.name(r.Coordinator), r.Term, describeElection(r.Phases, r.Messages))
		}
	})
	return nil
}

// awaitCopies returns the holders, nearest first, once there are that many.
func (d *demo) awaitCopies(ctx context.Context, copies int) (holders []int, err error) {
	err = until(ctx, func() error {
		trace, err := d.swarm.Node(d.swarm.Live()[0]).Trace(ctx, demoKey)
		if holders = d.numbers(trace.Holders); err == nil && len(holders) < copies {
			return fmt.Errorf("there are only %d copies", len(holders))
		}
		return err
	})
	return holders, err
}

func (d *demo) readBack(ctx context.Context, reader int) error {
	start := time.Now()
	entry, err := d.swarm.Node(reader).Lookup(ctx, demoKey)
	if err != nil {
		return err
	}
	if d.result.Value = string(entry.Value); d.result.Value != demoValue {
		return fmt.Errorf("read %q, not %q", entry.Value, demoValue)
	}
	d.say("\nPeer %d gets %q = %q in %s. The route:\n", reader, demoKey, entry.Value, milliseconds(time.Since(start)))
	if d.result.Trace, err = d.swarm.Node(reader).Trace(ctx, demoKey); err != nil {
		return err
	}
	const shown = 12
	printVisits(d.story, slices.DeleteFunc(slices.Clone(d.result.Trace.Visits), func(v node.Visit) bool { return v.Rank > shown }), d.name)
	return nil
}
