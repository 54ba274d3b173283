package testnet

import "context"

// Fleet is the controls that all testnets have. Processes is one, and Swarm.Fleet
// returns one. Its methods are safe for concurrent use on different peers, with one
// Add and one SetFaults at a time.
type Fleet interface {
	// Live returns the numbers of the running peers.
	Live() []int
	// Add starts n new peers and waits until they are ready. It returns their numbers
	// even if that fails.
	Add(ctx context.Context, n int) ([]int, error)
	// Kill ends peers as a crash would.
	Kill(ctx context.Context, peers ...int) error
	// Start runs stopped peers again, and waits until they are ready.
	Start(ctx context.Context, peers ...int) error
	// Faults returns those that are in force, and SetFaults replaces them.
	Faults() (Faults, error)
	SetFaults(ctx context.Context, faults Faults) error
}

// Fleet returns the swarm's controls.
func (s *Swarm) Fleet() Fleet { return swarmFleet{s} }

type swarmFleet struct{ swarm *Swarm }

func (f swarmFleet) Live() []int                                   { return f.swarm.Live() }
func (f swarmFleet) Add(ctx context.Context, n int) ([]int, error) { return f.swarm.add(ctx, n) }
func (f swarmFleet) Faults() (Faults, error)                       { return f.swarm.Faults(), nil }

func (f swarmFleet) SetFaults(_ context.Context, faults Faults) error {
	return f.swarm.SetFaults(faults)
}

func (f swarmFleet) Kill(_ context.Context, peers ...int) error {
	if err := f.swarm.check(peers); err != nil {
		return err
	}
	return f.swarm.Kill(peers...)
}

func (f swarmFleet) Start(ctx context.Context, peers ...int) error {
	if err := f.swarm.check(peers); err != nil {
		return err
	}
	var stopped []int
	for _, i := range peers {
		if f.swarm.Node(i) == nil {
			stopped = append(stopped, i)
		}
	}
	return f.swarm.Restart(ctx, stopped...)
}
