//go:build speed

package compare

import (
	"context"
	"flag"
	"fmt"
	"os"
	"slices"
	"testing"
	"testing/synctest"
	"text/tabwriter"
	"time"

	stock "github.com/libp2p/go-libp2p-kad-dht"

	"github.com/ringkad/ringkad/node"
	"github.com/ringkad/ringkad/testnet"
)

//nolint:gochecknoglobals // flags are global
var (
	seed       = flag.Uint64("seed", 1, "decides identities, delays and keys")
	callsScale = flag.Float64("calls", 1, "scales how often each call is measured")
)

// afterCall is how long a call is charged for the traffic that follows it.
const afterCall = 6 * time.Second

// scenario is one network, and what ringkad must achieve on it.
type scenario struct {
	name    string
	servers int
	link    testnet.Link
	dead    float64 // the share of servers that drop packets, but stay in tables
	keep    bool    // connections stay open between calls
	calls   int
	goal    func(c call, stock, ours figures) bool
}

// figures are one side's medians, and its mean completeness.
type figures struct {
	took     time.Duration
	bytes    int64
	complete float64
}

func (f figures) speedup(stock figures) float64 {
	return float64(stock.took) / float64(max(f.took, time.Microsecond))
}

func healthyGoal(c call, stock, ours figures) bool {
	if !c.full {
		return ours.speedup(stock) >= 1.7 && ours.complete == 1
	}
	return ours.speedup(stock) >= 2 && ours.complete >= 0.99 && ours.bytes <= 2*stock.bytes
}

func deadGoal(c call, stock, ours figures) bool {
	if !c.full {
		return neverWorse(c, stock, ours)
	}
	return ours.speedup(stock) >= 8 && ours.complete >= 0.98
}

func neverWorse(c call, stock, ours figures) bool {
	least := 1.0
	if c.full && c.name != "GetValue" {
		least = 0.97
	}
	return ours.took <= stock.took && ours.complete >= max(least, stock.complete)
}

func scenarios() []scenario {
	ms := time.Millisecond
	usual := testnet.Link{MinRTT: 20 * ms, MaxRTT: 180 * ms}
	return []scenario{
		{name: "healthy", servers: 1000, link: usual, calls: 40, goal: healthyGoal},
		{name: "dead", servers: 1000, link: usual, dead: 0.25, calls: 40, goal: deadGoal},
		{name: "kept", servers: 1000, link: usual, keep: true, calls: 15, goal: neverWorse},
		{name: "small", servers: 30, link: usual, calls: 15, goal: neverWorse},
		{name: "small-kept", servers: 100, link: usual, keep: true, calls: 15, goal: neverWorse},
		{name: "large", servers: 3000, link: usual, calls: 15, goal: neverWorse},
		{name: "lan", servers: 300, link: testnet.Link{MinRTT: ms / 5, MaxRTT: 2 * ms}, dead: 0.1, calls: 15, goal: neverWorse},
		{name: "lossy", servers: 300, link: testnet.Link{MinRTT: 20 * ms, MaxRTT: 180 * ms, Loss: 0.02}, calls: 15, goal: neverWorse},
		{name: "slow-lossy-dead", servers: 300, link: testnet.Link{MinRTT: 200 * ms, MaxRTT: 1200 * ms, Loss: 0.05}, dead: 0.25, calls: 15, goal: neverWorse},
	}
}

// TestSpeed is a benchmark. It is a test only because synctest wants one: all
// its times are simulated, and do not depend on the machine.
func TestSpeed(t *testing.T) {
	for _, sc := range scenarios() {
		sc.link.Seed = *seed
		t.Run(sc.name, func(t *testing.T) { synctest.Test(t, sc.run) })
	}
}

type stockSwarm struct {
	*world
	servers []*participant
}

func (s *stockSwarm) anyLive() *participant {
	for {
		if p := s.servers[s.random.IntN(len(s.servers))]; !p.dead {
			return p
		}
	}
}

func (sc scenario) run(t *testing.T) {
	s := &stockSwarm{world: newWorld(t, sc.link)}
	s.servers = s.convergedStock(sc.servers)
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', tabwriter.AlignRight)
	defer table.Flush()
	fmt.Printf("\n%s: %d stock servers, round trips %v to %v, %g%% loss, %g%% dead, connections kept: %v, seed %d\n",
		sc.name, sc.servers, sc.link.MinRTT, sc.link.MaxRTT, 100*sc.link.Loss, 100*sc.dead, sc.keep, *seed)
	fmt.Fprintln(table, "call\tstock ms\tringkad ms\tspeed-up\tstock kB\tringkad kB\tstock found\tringkad found\tgoal\t")

	start := time.Now()
	theirs := s.stockPeer(stock.ModeClient, s.servers[0].info())
	theirJoin := figures{time.Since(start), theirs.socket.Bytes(), 1}
	start = time.Now()
	ours := s.ourPeer(node.Client, s.servers[0].info())
	printRow(table, "join", theirJoin, figures{time.Since(start), ours.socket.Bytes(), 1}, "")

	for _, i := range s.random.Perm(sc.servers)[:int(sc.dead*float64(sc.servers))] {
		s.servers[i].dead = true
		s.servers[i].socket.SetDown(true)
	}
	for _, c := range calls() {
		var theirRuns, ourRuns []figures
		for range max(1, int(*callsScale*float64(sc.calls))) {
			theirRuns = append(theirRuns, s.measure(c, theirs, sc.keep))
			ourRuns = append(ourRuns, s.measure(c, ours, sc.keep))
		}
		stockSide, ourSide, verdict := summarise(theirRuns), summarise(ourRuns), "met"
		if !sc.goal(c, stockSide, ourSide) {
			verdict = "MISSED"
			t.Fail()
		}
		printRow(table, c.name, stockSide, ourSide, verdict)
	}
}

func printRow(table *tabwriter.Writer, name string, stock, ours figures, verdict string) {
	ms := func(f figures) float64 { return float64(f.took) / float64(time.Millisecond) }
	speedup := fmt.Sprintf("%.1fx", ours.speedup(stock))
	if ours.took == 0 {
		speedup = "-"
	}
	fmt.Fprintf(table, "%s\t%.0f\t%.0f\t%s\t%d\t%d\t%.3f\t%.3f\t%s\t\n",
		name, ms(stock), ms(ours), speedup, stock.bytes/1000, ours.bytes/1000, stock.complete, ours.complete, verdict)
}

func (s *stockSwarm) measure(c call, client *participant, keep bool) figures {
	if !keep {
		client.hangUp()
		time.Sleep(time.Second) // for the goodbyes to arrive
	}
	run, check := c.prepare(s, client)
	ctx, cancel := context.WithTimeout(s.t.Context(), 2*time.Minute)
	before, start := client.socket.Bytes(), time.Now()
	run(ctx)
	took := time.Since(start)
	time.Sleep(afterCall)
	cancel()
	return figures{took, client.socket.Bytes() - before, check()}
}

func summarise(runs []figures) (sum figures) {
	var took []time.Duration
	var bytes []int64
	for _, run := range runs {
		took, bytes, sum.complete = append(took, run.took), append(bytes, run.bytes), sum.complete+run.complete
	}
	slices.Sort(took)
	slices.Sort(bytes)
	return figures{took[len(runs)/2], bytes[len(runs)/2], sum.complete / float64(len(runs))}
}
