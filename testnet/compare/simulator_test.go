//go:build speed

package compare

import (
	"fmt"
	"math"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ringkad/ringkad/node"
	"github.com/ringkad/ringkad/testnet"
	"github.com/ringkad/ringkad/testnet/sim"
)

// TestSimulator takes real nodes on simnet through the calm stages of a simulated run,
// and compares the figures. The two share parameters, but not identities, delays or keys.
func TestSimulator(t *testing.T) {
	const tolerance = 0.15
	for _, peers := range []int{200, 1000} {
		t.Run(fmt.Sprint(peers), func(t *testing.T) {
			config := sim.Usual(peers)
			config.Seed = *seed
			simulated, err := sim.Run(t.Context(), config, nil)
			must(t, err)
			var measured sim.Report
			synctest.Test(t, func(t *testing.T) { measured = runRealNodes(t, config) })

			fmt.Printf("%-20s%10s%10s%8s\n", fmt.Sprint(peers, " peers"), "real", "simulated", "error")
			compare := func(name string, want, got float64) {
				off := got/want - 1
				if fmt.Printf("%-20s%10.2f%10.2f%+7.1f%%\n", name, want, got, 100*off); !(math.Abs(off) <= tolerance) {
					t.Errorf("%s is off by more than %.0f%%", name, 100*tolerance)
				}
			}
			compare("table", measured.Table.Mean, simulated.Table.Mean)
			compare("lookups, hops", measured.Operations[0].Hops.Mean, simulated.Operations[0].Hops.Mean)
			for i, op := range measured.Operations {
				want, got := op.Milliseconds, simulated.Operations[i].Milliseconds
				compare(op.Name+", mean ms", want.Mean, got.Mean)
				compare(op.Name+", p50 ms", want.P50, got.P50)
				compare(op.Name+", p99 ms", want.P99, got.P99)
			}
		})
	}
}

// runRealNodes fills in the table's size, the hops of lookups, and the first three
// operations' times. Only a trace shows a real node's hops.
func runRealNodes(t *testing.T, config sim.Config) (report sim.Report) {
	const joinsAtOnce = 20
	w := newWorld(t, testnet.Link{MinRTT: config.MinRTT, MaxRTT: config.MaxRTT, Seed: config.Seed})
	swarm, err := testnet.Start(t.Context(), testnet.Config{Network: w.net, Seed: config.Seed})
	w.ok(err)
	defer func() { w.ok(swarm.Kill(swarm.Live()...)) }()
	for range config.Peers / joinsAtOnce {
		w.ok(swarm.Add(t.Context(), joinsAtOnce))
		hangUpOnOtherRings(swarm)
	}
	time.Sleep(sim.ElectionTime)

	stage := func(name string, op func(i int, n *node.Node) error) {
		var running sync.WaitGroup
		took := make([]float64, config.Ops)
		for i := range took {
			n, start := swarm.Node(w.random.IntN(config.Peers)), time.Now()
			running.Go(func() {
				if err := op(i, n); err != nil {
					t.Error(name, err)
				}
				took[i] = time.Since(start).Seconds() * 1000
			})
			time.Sleep(sim.StageTime / time.Duration(config.Ops))
		}
		running.Wait()
		report.Operations = append(report.Operations, sim.Operation{Name: name, Milliseconds: sim.SpreadOf(took)})
	}
	hops := make([]float64, config.Ops)
	stage(sim.Lookups, func(i int, n *node.Node) error {
		trace, err := n.Trace(t.Context(), fmt.Sprint("nothing ", i))
		if err == nil {
			hops[i] = float64(slices.MinFunc(trace.Visits, func(a, b node.Visit) int { return a.Rank - b.Rank }).Hop)
		}
		return err
	})
	stage(sim.Writes, func(i int, n *node.Node) error {
		_, err := n.Publish(t.Context(), fmt.Sprint("key ", i), []byte("ten bytes."), node.TTL(time.Hour))
		return err
	})
	stage(sim.Reads, func(i int, n *node.Node) error {
		_, err := n.Lookup(t.Context(), fmt.Sprint("key ", i))
		return err
	})
	var members []float64
	for _, i := range swarm.Live() {
		members = append(members, float64(swarm.Node(i).Status().Peers))
	}
	report.Table, report.Operations[0].Hops = sim.SpreadOf(members), sim.SpreadOf(hops)
	return report
}
