//go:build speed

package compare

import (
	"context"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"text/tabwriter"
	"time"

	"github.com/ringkad/ringkad/internal/task"
)

//nolint:gochecknoglobals // flags are global
var (
	seed       = flag.Uint64("seed", 1, "decides identities, delays and keys")
	callsScale = flag.Float64("calls", 1, "scales how often each call is measured")
)

const (
	// afterCall is how long a call is charged for the traffic that follows it.
	afterCall = 6 * time.Second
	// sessionsEnd is past the time after which a datagram session is not used.
	sessionsEnd = 2*time.Minute + time.Second
)

// figures are one side's medians, and its mean completeness.
type figures struct {
	took     time.Duration
	bytes    int64
	complete float64
}

func (f figures) speedup(stock figures) float64 {
	return float64(stock.took) / float64(max(f.took, time.Microsecond))
}

// side is all that was measured of one kind of client.
type side struct {
	joins        []figures
	joinRequests int64 // for each client, among stock servers
	calls        map[string][]figures
}

// TestSpeed is a benchmark. It is a test only because synctest wants one: all
// its times are simulated, and do not depend on the machine. The two sides get
// the same network one after the other, so that neither warms it for the other.
func TestSpeed(t *testing.T) {
	for _, sc := range scenarios() {
		sc.link.Seed = *seed
		t.Run(sc.name, func(t *testing.T) {
			var theirs, ours side
			synctest.Test(t, func(t *testing.T) { theirs = sc.run(newWorld(t, sc.link).stockSwarm(sc.servers), sc.theirs, false) })
			synctest.Test(t, func(t *testing.T) {
				build := (*world).stockSwarm
				if sc.ourServers {
					build = (*world).ringkadSwarm
				}
				ours = sc.run(build(newWorld(t, sc.link), sc.servers), sc.ours, true)
			})
			sc.report(t, theirs, ours)
		})
	}
}

func (sc scenario) run(s *swarm, join joiner, ours bool) side {
	measured := side{calls: map[string][]figures{}}
	clients := measured.join(s, sc.clients, join)
	measured.joinRequests = s.requests.Load() / int64(sc.clients)
	s.kill(sc.dead)
	for end := time.Now().Add(sc.use); time.Now().Before(end); time.Sleep(time.Minute) {
		s.measure(calls()[0], clients)
	}
	for range max(1, int(*callsScale*float64(sc.rounds))) {
		for _, c := range calls() {
			if ours && sc.fresh && len(measured.calls) > 0 {
				for _, old := range clients {
					_, _ = old.Close(), old.host.Close()
				}
				clients = measured.join(s, sc.clients, join)
			}
			if !sc.keep {
				coolDown(clients, ours && sc.ourServers)
			}
			measured.calls[c.name] = append(measured.calls[c.name], s.measure(c, clients)...)
		}
	}
	return measured
}

func (m *side) join(s *swarm, n int, join joiner) (clients []*participant) {
	for range n {
		start, client := time.Now(), join(s)
		m.joins, clients = append(m.joins, figures{time.Since(start), client.socket.Bytes(), 1}), append(clients, client)
	}
	return clients
}

// coolDown makes every request of the next call a first contact. Among ringkad
// servers that means waiting for sessions to end, again if a refresh came between.
// The few connections that such a client keeps carry no requests.
func coolDown(clients []*participant, sessions bool) {
	traffic := func() (bytes int64) {
		for _, c := range clients {
			bytes += c.socket.Bytes()
		}
		return bytes
	}
	const upkeep = 40_000 // bytes of keep-alives and probes
	for tries := 0; sessions && tries < 5; tries++ {
		before := traffic()
		if time.Sleep(sessionsEnd); traffic()-before < upkeep*int64(len(clients)) {
			return
		}
	}
	for _, c := range clients {
		c.hangUp()
	}
	time.Sleep(time.Second) // for the goodbyes to arrive
}

// measure has each client make the call once, all at the same time.
func (s *swarm) measure(c call, clients []*participant) []figures {
	ctx, cancel := context.WithTimeout(s.t.Context(), 2*time.Minute)
	defer cancel()
	runs, checks := make([]figures, len(clients)), make([]func() float64, len(clients))
	var running sync.WaitGroup
	for i, client := range clients {
		var run func(context.Context)
		run, checks[i] = c.prepare(s, client)
		running.Go(func() {
			before, start := client.socket.Bytes(), time.Now()
			run(ctx)
			runs[i].took = time.Since(start)
			task.Sleep(ctx, afterCall)
			runs[i].bytes = client.socket.Bytes() - before
		})
	}
	running.Wait()
	for i, check := range checks {
		runs[i].complete = check()
	}
	return runs
}

func (sc scenario) report(t *testing.T, theirs, ours side) {
	fmt.Printf("\n%s: %d servers, round trips %v to %v, %g%% loss, %g%% dead, seed %d\n",
		sc.name, sc.servers, sc.link.MinRTT, sc.link.MaxRTT, 100*sc.link.Loss, 100*sc.dead, *seed)
	if !sc.ourServers {
		fmt.Printf("a join takes %d requests for stock, and %d for ringkad\n", theirs.joinRequests, ours.joinRequests)
	}
	if strings.HasPrefix(sc.name, "whole") && 5*ours.joinRequests > theirs.joinRequests {
		t.Fail()
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', tabwriter.AlignRight)
	defer table.Flush()
	fmt.Fprintln(table, "call\tstock ms\tringkad ms\tspeed-up\tstock kB\tringkad kB\tstock found\tringkad found\tgoal\t")
	printRow(table, "join", summarise(theirs.joins), summarise(ours.joins), "")
	for _, c := range calls() {
		stockSide, ourSide, verdict := summarise(theirs.calls[c.name]), summarise(ours.calls[c.name]), "met"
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
