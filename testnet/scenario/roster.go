package scenario

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/libp2p/go-libp2p/core/peer"
	"golang.org/x/sync/semaphore"

	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/node"
	"github.com/ringkad/ringkad/testnet"
)

type state uint8

const (
	stopped state = iota
	starting
	running
	dying
)

// member is one peer as the run knows it.
type member struct {
	number   int
	state    state
	life     int // how often it has been started
	info     peer.AddrInfo
	position kbucket.Position
}

// roster is the Fleet through which a run changes its peers. It records each change,
// and keeps faults that overlap from acting on one peer at once. It is safe for
// concurrent use.
type roster struct {
	world
	journal *journal
	adding  *semaphore.Weighted

	mu      sync.Mutex
	members map[int]member
}

func newRoster(w world, j *journal) *roster {
	return &roster{world: w, journal: j, adding: semaphore.NewWeighted(1), members: map[int]member{}}
}

// in returns the members in any of some states, in order.
func (r *roster) in(states ...state) (members []member) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, m := range r.members {
		if slices.Contains(states, m.state) {
			members = append(members, m)
		}
	}
	slices.SortFunc(members, func(a, b member) int { return a.number - b.number })
	return members
}

func numbers(members []member) (peers testnet.Peers) {
	for _, m := range members {
		peers = append(peers, m.number)
	}
	return peers
}

// Live returns those that are ready for work.
func (r *roster) Live() []int { return numbers(r.in(running)) }

// still reports whether m has run without a break since it was looked up.
func (r *roster) still(m member) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.members[m.number].state == running && r.members[m.number].life == m.life
}

// move changes the state of those peers that are in a given one, and returns them.
func (r *roster) move(peers []int, from, to state) (moved testnet.Peers) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, i := range peers {
		if m := r.members[i]; m.state == from {
			m.number, m.state = i, to
			r.members[i], moved = m, append(moved, i)
		}
	}
	return moved
}

// Kill passes over the peers that are not running.
func (r *roster) Kill(ctx context.Context, peers ...int) error {
	killed := r.move(peers, running, dying)
	if len(killed) == 0 {
		return nil
	}
	defer r.journal.change(Kill, killed.String())()
	defer r.move(killed, dying, stopped)
	return r.world.Kill(ctx, killed...)
}

// Start passes over the peers that are not stopped.
func (r *roster) Start(ctx context.Context, peers ...int) error {
	started := r.move(peers, stopped, starting)
	if len(started) == 0 {
		return nil
	}
	defer r.journal.change(Start, started.String())()
	return r.admit(ctx, started, r.world.Start(ctx, started...))
}

// Add takes its turn, since the numbers follow on.
func (r *roster) Add(ctx context.Context, n int) ([]int, error) {
	if err := r.adding.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer r.adding.Release(1)
	defer r.journal.change(Add, fmt.Sprint(n, " new"))()
	added, err := r.world.Add(ctx, n)
	return added, r.admit(ctx, added, err)
}

// admit puts peers to work once they have been started. One that is cut off runs
// all the same, and joins when it can.
func (r *roster) admit(ctx context.Context, peers []int, started error) error {
	if started != nil && !errors.Is(started, node.ErrCutOff) {
		return started
	}
	for _, i := range peers {
		info, err := r.address(ctx, i)
		if err != nil {
			return fmt.Errorf("peer %d: %w", i, err)
		}
		r.mu.Lock()
		r.members[i] = member{i, running, r.members[i].life + 1, info, kbucket.PositionOf(string(info.ID))}
		r.mu.Unlock()
	}
	return nil
}

// noteCrashes finds the peers that have ended by themselves.
func (r *roster) noteCrashes() {
	expected := r.in(running)
	live := r.world.Live()
	for _, m := range expected {
		if !slices.Contains(live, m.number) && r.still(m) {
			r.move([]int{m.number}, running, stopped)
			r.journal.incident(fmt.Errorf("peer %d ended by itself", m.number))
		}
	}
}
