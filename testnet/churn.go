package testnet

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/ringkad/ringkad/internal/task"
	"github.com/ringkad/ringkad/node"
)

const (
	// DefaultDown is a Churn.Down that is long enough for a ring to notice.
	DefaultDown = 10 * time.Second
	minChurnGap = 100 * time.Millisecond
)

// Churn kills peers at random, and makes up for each. It skips a turn that would
// leave no majority of the peers that it began with.
type Churn struct {
	// Every is the time between two kills, and For how long they go on.
	Every, For time.Duration
	// Down is how long a killed peer is missed.
	Down time.Duration
	// Replace has a new peer join, in place of the killed one's return.
	Replace bool
	// Spare lists the peers that are never killed.
	Spare Peers
	Seed  uint64
}

// Change is one step of a Churn.
type Change struct {
	// Action is "killed", "started" or "added".
	Action string `json:"action"`
	Peer   int    `json:"peer"`
}

// Check says what makes no sense in c.
func (c Churn) Check() error {
	switch {
	case c.Every < minChurnGap:
		return fmt.Errorf("churn needs a time between kills of %v or more, not %v", minChurnGap, c.Every)
	case c.For <= 0 || c.Down < 0:
		return errors.New("churn needs a time for which to go on")
	}
	return nil
}

// Run returns once the time is over or ctx has ended, and the last peer has been
// made up for. Changed, unless it is nil, is told of each step, from several goroutines.
func (c Churn) Run(ctx context.Context, fleet Fleet, changed func(Change)) error {
	if err := c.Check(); err != nil {
		return err
	}
	run := churning{c, fleet, changed, semaphore.NewWeighted(1)}
	if changed == nil {
		run.changed = func(Change) {}
	}
	size := len(fleet.Live())
	if len(c.victims(fleet.Live(), nil, size)) == 0 {
		return errors.New("churn needs 3 running peers or more, and one that is not spared")
	}
	timed, cancel := context.WithTimeout(ctx, c.For)
	defer cancel()
	turns, timed := errgroup.WithContext(timed)
	random, away, back := rand.New(rand.NewPCG(c.Seed, 0)), map[int]bool{}, make(chan int, size)
	for going := true; going; going = task.Sleep(timed, c.Every) {
		for range len(back) {
			delete(away, <-back)
		}
		if victims := c.victims(fleet.Live(), away, size); len(victims) > 0 {
			victim := victims[random.IntN(len(victims))]
			away[victim] = true
			turns.Go(func() error {
				defer func() { back <- victim }()
				return run.turn(timed, victim)
			})
		}
	}
	return errors.Join(turns.Wait(), ctx.Err())
}

// victims returns the peers that may be killed next.
func (c Churn) victims(live []int, away map[int]bool, size int) []int {
	if 2*(len(away)+1) >= size {
		return nil
	}
	return slices.DeleteFunc(live, func(i int) bool { return away[i] || slices.Contains(c.Spare, i) })
}

type churning struct {
	Churn
	fleet   Fleet
	changed func(Change)
	adding  *semaphore.Weighted
}

// turn cuts only its pause short when ctx ends, so that the fleet is left whole.
func (c churning) turn(ctx context.Context, victim int) (err error) {
	firm := context.WithoutCancel(ctx)
	if err := c.fleet.Kill(firm, victim); err != nil {
		return err
	}
	c.changed(Change{"killed", victim})
	task.Sleep(ctx, c.Down)
	action, peers := "started", []int{victim}
	if c.Replace {
		_ = c.adding.Acquire(firm, 1) // fails only when its context ends
		defer c.adding.Release(1)
		action = "added"
		peers, err = c.fleet.Add(firm, 1)
	} else {
		err = c.fleet.Start(firm, victim)
	}
	// In a partition it runs, and joins when it can.
	if err != nil && !errors.Is(err, node.ErrCutOff) {
		return err
	}
	for _, i := range peers {
		c.changed(Change{action, i})
	}
	return nil
}
