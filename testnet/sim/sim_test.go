package sim

import (
	"context"
	"errors"
	"math"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/ringkad/ringkad/internal/placement"
	"github.com/ringkad/ringkad/kbucket"
)

// small is a swarm of a few rings, most of whose tables are filled directly.
func small() Config {
	c := Usual(64)
	c.Joined, c.Ops, c.Crash = 16, 50, 0
	return c
}

// played returns a run that has ended, with its swarm to look into.
func played(t *testing.T, c Config) *run {
	t.Helper()
	r := &run{swarm: newSwarm(c), ctx: t.Context()}
	if err := errors.Join(c.Check(), r.found(), r.play()); err != nil {
		t.Fatal(err)
	}
	return r
}

func operationOf(r *run, name string) Operation {
	return r.report.Operations[slices.IndexFunc(r.report.Operations, func(op Operation) bool { return op.Name == name })]
}

func contactsOf(peers []*peer) (contacts []*kbucket.Contact) {
	for _, p := range peers {
		contacts = append(contacts, p.contact)
	}
	return contacts
}

func TestASeedDecidesEverything(t *testing.T) {
	c := small()
	c.Loss, c.Crash, c.Uptime, c.Time = 0.1, 0.2, 2*time.Minute, time.Minute
	first, second := played(t, c), played(t, c)
	if !reflect.DeepEqual(first.report, second.report) || first.added != second.added {
		t.Errorf("one seed gave\n%+v\nand then\n%+v", first.report, second.report)
	}
	c.Seed++
	if other := played(t, c); other.report.Requests == first.report.Requests {
		t.Error("another seed gave the same run")
	}
}

func TestACalmSwarmFailsNothing(t *testing.T) {
	r := played(t, small())
	for _, op := range r.report.Operations {
		// A quorum needs another peer's answer.
		if op.Done != r.config.Ops || op.Failed > 0 || op.Hops.Min < 1 || op.Milliseconds.Min < 20 || op.Requests < placement.R-1 {
			t.Errorf("%+v", op)
		}
	}
	keys, rings := r.report.Keys, r.report.Rings
	if keys != (KeyReport{Total: 2*64 + 50}) || r.report.Stored.Mean*64 != float64(placement.R*keys.Total) {
		t.Errorf("keys: %+v, stored %+v", keys, r.report.Stored)
	}
	if rings.Coordinators < 2 || rings.FirstElections < rings.Coordinators || rings.LaterElections > 0 || rings.Leaderless > 0 || rings.Tokens < placement.R {
		t.Errorf("rings: %+v", rings)
	}
}

func TestRingsAndCopiesRecoverFromACrash(t *testing.T) {
	c := small()
	c.Crash, c.Time = 0.4, 40*time.Second
	r := played(t, c)
	keys, rings := r.report.Keys, r.report.Rings
	if r.report.Crashed != 26 || keys.Short > 0 || keys.Transfers == 0 || keys.RepairSeconds == nil || rings.LaterElections == 0 || rings.FailoverSeconds == nil {
		t.Fatalf("%+v", r.report)
	}
	for i, p := range r.ready {
		all, got := contactsOf(r.ready), p.ring()
		region := placement.RingPrefix(p.position(), slices.Delete(slices.Clone(all), i, i+1))
		if got.Prefix != region || !slices.Equal(got.Members, placement.Inside(region, all...)) || !p.led() {
			t.Errorf("peer %d should be in ring %q, and sees %+v", p.number, region, got)
		}
	}

	c.Repair, c.Time = Alone, 2*time.Minute
	if alone := played(t, c).report; alone.Keys.RepairSeconds == nil || *alone.Keys.RepairSeconds <= *keys.RepairSeconds || alone.Requests.Rings > 0 {
		t.Errorf("with coordinators repair took %.1f s, and without: %+v", *keys.RepairSeconds, alone)
	}
}

func TestKeysAreLostJustWhenEveryHolderCrashes(t *testing.T) {
	c := small()
	c.Crash, c.Repair = 0.8, Off
	r := played(t, c)
	lost := 0
	for _, k := range slices.Concat(r.preloaded, r.written) {
		nearest := slices.SortedFunc(slices.Values(r.peers), func(a, b *peer) int { return k.position().Compare(a.position(), b.position()) })
		if !slices.ContainsFunc(nearest[:placement.R], (*peer).alive) {
			lost++
		}
	}
	if keys := r.report.Keys; lost == 0 || keys.Lost != lost || keys.Short == 0 || keys.Transfers > 0 || keys.RepairSeconds != nil {
		t.Errorf("%d keys have no live holder, and the report has %+v", lost, keys)
	}
	if op := operationOf(r, ReadsAfter); op.Failed == 0 || op.Done == 0 {
		t.Errorf("%+v", op)
	}
}

func TestRepairOutrunsChurn(t *testing.T) {
	c := small()
	c.Peers, c.Uptime, c.Time = 24, 2*time.Minute, 6*time.Minute
	with := played(t, c)
	c.Repair = Off
	without := played(t, c)
	if with.report.Keys.Lost > 0 || operationOf(with, ReadsAfter).Failed > 0 || without.report.Keys.Lost == 0 {
		t.Errorf("with repair %+v, and without %+v", with.report.Keys, without.report.Keys)
	}
	// Half go in each median uptime.
	if want := 24 * 3 * math.Ln2; math.Abs(float64(with.report.Crashed)-want) > 3*math.Sqrt(want) {
		t.Errorf("%d crashed, and about %.0f should", with.report.Crashed, want)
	}
	for _, p := range with.ready {
		kept := p.neighbourhood()
		if p.around = nil; kept.region != p.neighbourhood().region || !slices.Equal(kept.members, p.neighbourhood().members) {
			t.Errorf("peer %d kept a neighbourhood that its table does not have", p.number)
		}
	}
}

func TestSurplusCopiesGoLate(t *testing.T) {
	c := small()
	c.Peers = 12
	r := played(t, c)
	for range 6 {
		r.admit(func(p *peer) {
			p.serve()
			p.startRepair()
		})
	}
	surplusAfter := func(d time.Duration) (copies int) {
		if err := r.pass("", d); err != nil {
			t.Fatal(err)
		}
		for _, k := range r.preloaded {
			if copies += r.copies[k] - placement.R; !r.placed(k) {
				t.Fatalf("key %x is not on all of its holders", k)
			}
		}
		return copies
	}
	if early, late := surplusAfter(placement.KeepSurplus-time.Minute), surplusAfter(4*time.Minute); early == 0 || late > 0 || r.requests.Upkeep == 0 {
		t.Errorf("%d surplus copies, and then %d, with %d requests of upkeep", early, late, r.requests.Upkeep)
	}
}

func TestTimesFollowTheLink(t *testing.T) {
	c := small()
	c.Peers, c.MinRTT, c.MaxRTT, c.Time = 16, 50*time.Millisecond, 50*time.Millisecond, time.Second
	// Everyone knows everyone, so a read is one round trip, and a write two.
	r := played(t, c)
	if read, write := operationOf(r, Reads).Milliseconds, operationOf(r, Writes).Milliseconds; read.Min != 50 || read.Max != 50 || write.Min != 100 || write.Max != 100 {
		t.Errorf("reads %+v, writes %+v", read, write)
	}
	c.Loss = 0.2
	if op := operationOf(played(t, c), Reads); op.Milliseconds.Min != 50 || op.Milliseconds.P90 < 150 || op.Failed > 0 {
		t.Errorf("with loss: %+v", op)
	}
}

func TestFilledTablesAreLikeThoseOfJoins(t *testing.T) {
	c := small()
	c.Peers, c.Time, c.Repair = 120, time.Second, Off
	filled := played(t, c).report.Table.Mean
	c.Joined = c.Peers
	if joined := played(t, c).report.Table.Mean; math.Abs(filled/joined-1) > 0.02 {
		t.Errorf("tables of %.1f when filled, and %.1f by joins", filled, joined)
	}
}

func TestFillingBucketsLateChangesNothing(t *testing.T) {
	c := small()
	c.Peers, c.Joined, c.Ops, c.Crash, c.Time = 400, 4, 20, 0.3, 10*time.Second
	late, early := played(t, c), &run{swarm: newSwarm(c), ctx: t.Context()}
	err := early.found()
	for _, p := range early.ready {
		p.fillFrom(0)
	}
	if err := errors.Join(err, early.play()); err != nil || !reflect.DeepEqual(late.report, early.report) {
		t.Errorf("%v: filled late\n%+v\nand early\n%+v", err, late.report, early.report)
	}
	if !slices.ContainsFunc(late.ready, func(p *peer) bool { return p.unfilled.buckets != 0 }) {
		t.Error("every bucket was filled")
	}
}

func TestTheHarshestRunsEnd(t *testing.T) {
	for _, peers := range []int{2, 3, 9, 30} {
		c := small()
		c.Peers, c.Ops, c.Loss, c.MaxRTT, c.Crash, c.Uptime, c.SpareBytes = peers, 10, MaxLoss, MaxRTT, MaxCrash, MinUptime, 1
		if r := played(t, c); len(r.ready) == 0 || r.report.Crashed < peers-1 {
			t.Errorf("%d peers: %+v", peers, r.report)
		}
		c.Crash = 0
		if names, values := played(t, c).report.Columns(); len(names) != len(values) || slices.Contains(values, "NaN") {
			t.Errorf("%d peers: %q, %q", peers, names, values)
		}
	}
}

func TestARunStopsInEveryStage(t *testing.T) {
	c := small()
	c.Peers, c.Ops, c.Time = 20, 5, time.Second
	var stages []string
	if _, err := Run(t.Context(), c, func(p Progress) {
		if stages = append(stages, p.Stage); !(p.Share >= 0 && p.Share <= 1) {
			t.Errorf("%+v", p)
		}
	}); err != nil || !slices.Contains(stages, ReadsAfter) {
		t.Fatal(err, stages)
	}
	for _, stage := range slices.Compact(stages) {
		ctx, cancel := context.WithCancel(t.Context())
		_, err := Run(ctx, c, func(p Progress) {
			if ctx.Err() != nil {
				t.Errorf("it went on to %s after %s", p.Stage, stage)
			} else if p.Stage == stage {
				cancel()
			}
		})
		if cancel(); !errors.Is(err, context.Canceled) {
			t.Errorf("%s: %v", stage, err)
		}
	}
}

func TestLimits(t *testing.T) {
	// Each sets a field to its limit, and that far past it.
	for name, set := range map[string]func(c *Config, past int){
		"few peers":  func(c *Config, past int) { c.Peers = 2 - past },
		"many peers": func(c *Config, past int) { c.Peers = MaxPeers + past },
		"joined":     func(c *Config, past int) { c.Joined = -past },
		"few ops":    func(c *Config, past int) { c.Ops = 1 - past },
		"many ops":   func(c *Config, past int) { c.Ops = MaxOps + past },
		"preload":    func(c *Config, past int) { c.Preload = MaxKeys/c.Peers + past },
		"short rtt":  func(c *Config, past int) { c.MinRTT = MinRTT - time.Duration(past) },
		"long rtt":   func(c *Config, past int) { c.MaxRTT = MaxRTT + time.Duration(past) },
		"rtt order":  func(c *Config, past int) { c.MaxRTT = c.MinRTT - time.Duration(past) },
		"loss":       func(c *Config, past int) { c.Loss = MaxLoss + float64(past)/1000 },
		"no number":  func(c *Config, past int) { c.Loss = []float64{0, math.NaN()}[past] },
		"crash":      func(c *Config, past int) { c.Crash = MaxCrash + float64(past)/1000 },
		"time":       func(c *Config, past int) { c.Time = MaxTime + time.Duration(past) },
		"uptime":     func(c *Config, past int) { c.Uptime = MinUptime - time.Duration(past) },
		"spares":     func(c *Config, past int) { c.SpareBytes = -past },
		"repair":     func(c *Config, past int) { c.Repair = []Repair{Off, ""}[past] },
	} {
		at, past := small(), small()
		set(&at, 0)
		set(&past, 1)
		if _, err := Run(t.Context(), past, nil); err == nil || at.Check() != nil {
			t.Errorf("%s: at the limit %v, and past it %v", name, at.Check(), err)
		}
	}
}
