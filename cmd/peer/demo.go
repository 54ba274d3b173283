package main

import (
	"context"
	"errors"
	"fmt"
	"io"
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
	demoLimit          = 100 * time.Second
)

func (c *cli) demo() *cobra.Command {
	return &cobra.Command{
		Use:     "demo",
		Short:   "Watch a local swarm store a value, lose peers and read it back",
		Long:    "Watch a swarm on loopback store a value, lose peers and read it back. It leaves nothing behind.",
		Example: "  peer demo",
		Args:    arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			ctx, cancel := context.WithTimeout(cmd.Context(), demoLimit)
			defer cancel()
			d := &demo{story: c.out}
			if c.json {
				d.story = c.log
			}
			d.say("Starting %d peers, on UDP ports of 127.0.0.1.", demoPeers)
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
	const publisher = demoPeers - 1
	start := time.Now()
	receipt, err := d.swarm.Node(publisher).Publish(ctx, demoKey, []byte(demoValue))
	if err != nil {
		return err
	}
	d.say("\nPeer %d puts %q = %q. After %s, %d of %d holders have confirmed.",
		publisher, demoKey, demoValue, milliseconds(time.Since(start)), receipt.Copies, receipt.Holders)
	holders, err := d.awaitCopies(ctx, publisher, receipt.Holders)
	if err != nil {
		return err
	}
	d.say("The holders are the peers closest to the key: %v.", holders)

	others := slices.DeleteFunc(slices.Clone(holders), func(i int) bool { return i == publisher })
	d.result.Killed = []int{others[0], others[1], publisher}
	d.say("\nThe two closest and the publisher crash: %v.", d.result.Killed)
	if err := d.swarm.Kill(d.result.Killed...); err != nil {
		return err
	}
	return d.readBack(ctx, slices.DeleteFunc(d.swarm.Live(), func(i int) bool { return slices.Contains(holders, i) })[0])
}

// awaitCopies returns the holders, nearest first, once there are that many.
func (d *demo) awaitCopies(ctx context.Context, asker, copies int) ([]int, error) {
	for {
		trace, err := d.swarm.Node(asker).Trace(ctx, demoKey)
		if err != nil || len(trace.Holders) >= copies {
			return d.numbers(trace.Holders), err
		}
		task.Sleep(ctx, 100*time.Millisecond)
	}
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
