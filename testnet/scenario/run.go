package scenario

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/ringkad/ringkad/internal/task"
	"github.com/ringkad/ringkad/node"
	"github.com/ringkad/ringkad/testnet"
)

// Config says where a scenario runs.
type Config struct {
	// Binary is the path of the peer command, for a run on processes. Empty runs the
	// nodes in this process, on a simulated network.
	Binary string
	// Dir gets the peers' data folders, and must have none yet. A simulation can do
	// without: its peers then lose their data when they are killed.
	Dir string
	// Adjust, if set, may change the configuration of simulated peer i before each start.
	Adjust func(i int, config *node.Config)
	// Progress, if set, is told how far the run is, by one goroutine at a time.
	Progress func(Progress)
}

// Stage is a part of a run.
type Stage string

// The stages, in order.
const (
	Starting Stage = "starting"
	Working  Stage = "running"
	Settling Stage = "settling"
	Auditing Stage = "auditing"
	Stopping Stage = "stopping"
)

// Progress is how far a run is. Only Working and Settling come with figures.
type Progress struct {
	Stage             Stage
	At                time.Duration
	Peers, Operations int
}

// run is one run of a scenario.
type run struct {
	*Scenario
	config  Config
	roster  *roster
	journal *journal
	liars   []*testnet.Liars // only the lane of the peers adds to them
}

// Run starts the peers, applies the workload and the faults, heals the network, lets
// it settle, audits every key and stops the peers. An expectation that fails is no
// error: see Report.Passed.
func (s *Scenario) Run(ctx context.Context, config Config) (*Report, error) {
	if config.Progress == nil {
		config.Progress = func(Progress) {}
	}
	w, err := s.newWorld(ctx, config)
	if err != nil {
		return nil, err
	}
	j := &journal{settle: s.Settle}
	r := &run{Scenario: s, config: config, roster: newRoster(w, j), journal: j}
	config.Progress(Progress{Stage: Starting})
	var rings error
	if err = w.up(ctx, s.Peers); err == nil {
		err = r.roster.admit(ctx, w.Live(), nil)
	}
	if err == nil {
		rings = r.play(ctx)
	}
	config.Progress(Progress{Stage: Stopping})
	for _, liars := range r.liars {
		j.incident(liars.Close())
	}
	hung, stopErr := w.down(context.WithoutCancel(ctx))
	if err != nil || ctx.Err() != nil {
		return nil, errors.Join(ctx.Err(), err, stopErr)
	}
	if j.incident(stopErr); len(hung) > 0 {
		j.incident(fmt.Errorf("peers %v did not stop when asked; their logs end with their goroutines", hung))
	}
	return s.report(j, config.Binary == "", rings), nil
}

func (s *Scenario) newWorld(ctx context.Context, config Config) (world, error) {
	p, err := newPublisher()
	if err != nil {
		return nil, err
	}
	// Without faults of the network, peers keep the sockets that users have.
	fleet := testnet.Processes{Dir: config.Dir, Binary: config.Binary, Faulty: slices.ContainsFunc(s.Faults, Fault.onNetwork)}
	switch {
	case config.Dir != "" && !isEmpty(config.Dir):
		return nil, fmt.Errorf("a run starts afresh, and %s is not an empty folder", config.Dir)
	case config.Binary == "":
		return newSimulated(ctx, config, s.Seed, p)
	case config.Dir == "" || config.Adjust != nil:
		return nil, errors.New("a run on processes needs a Dir, and takes no Adjust")
	}
	return &processes{fleet, p, &http.Transport{}}, nil
}

func isEmpty(dir string) bool {
	files, err := os.ReadDir(dir)
	return len(files) == 0 && (err == nil || errors.Is(err, fs.ErrNotExist))
}

// play returns what is wrong with the rings in the end.
func (r *run) play(ctx context.Context) (rings error) {
	r.awaitRings(ctx)
	r.journal.start = time.Now()
	var watching, playing sync.WaitGroup
	watching.Go(func() { r.watch(ctx) })
	for i := range r.Workload {
		playing.Go(func() { r.work(ctx, i) })
	}
	for _, lane := range lanes(r.Faults) {
		playing.Go(func() { r.injectAll(ctx, lane) })
	}
	r.until(ctx, r.Duration)
	playing.Wait()
	if faults, _ := r.roster.Faults(); !faults.None() {
		r.journal.incident(r.changeNetwork(ctx, Fault{Action: Heal}))
	}
	task.Sleep(ctx, r.Settle)
	watching.Wait()
	r.config.Progress(Progress{Stage: Auditing})
	rings = r.checkRings(ctx)
	r.audit(ctx)
	r.roster.noteCrashes()
	return rings
}

// awaitRings lets a run begin with a swarm at rest. One that never gets there is
// for the expectations to judge.
func (r *run) awaitRings(ctx context.Context) {
	const patience, pause = 30 * time.Second, 500 * time.Millisecond
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for r.checkRings(ctx) != nil && task.Sleep(ctx, pause) { //nolint:revive // the condition does the work
	}
}

func (r *run) checkRings(ctx context.Context) error {
	return testnet.CheckRings(r.rings(ctx, r.roster.in(running)))
}

// until waits for a moment of the run, and returns false if ctx ended first.
func (r *run) until(ctx context.Context, at time.Duration) bool {
	return task.Sleep(ctx, at-r.journal.now())
}
