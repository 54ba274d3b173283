package sim

import "time"

// epoch is when every run starts, in Unix seconds. Terms of rings must lie below it.
const epoch = 1_700_000_000

// clock is simulated time, and what is to happen. Events of one instant run in the
// order in which they were added, so a run depends on nothing but its seed.
type clock struct {
	elapsed time.Duration
	now     time.Time
	// events is a heap with four children to a node. With container/heap, which
	// boxes each event, the queue would be most of a run's garbage.
	events []event
	added  uint64
}

type event struct {
	at    time.Duration
	order uint64
	run   func()
	owner *peer // the event is dropped if it has crashed; may be nil
}

func (e *event) before(other *event) bool {
	return e.at < other.at || e.at == other.at && e.order < other.order
}

func newClock() clock { return clock{now: time.Unix(epoch, 0)} }

// after has run called after d, or next if that is not positive.
func (c *clock) after(d time.Duration, owner *peer, run func()) {
	c.added++
	e := event{c.elapsed + max(d, 0), c.added, run, owner}
	i := len(c.events)
	for c.events = append(c.events, e); i > 0 && e.before(&c.events[(i-1)/4]); i = (i - 1) / 4 {
		c.events[i] = c.events[(i-1)/4]
	}
	c.events[i] = e
}

// step moves on to the next event, of which there must be one, and runs it.
func (c *clock) step() {
	e := c.pop()
	if c.elapsed, c.now = e.at, c.now.Add(e.at-c.elapsed); e.owner == nil || e.owner.alive() {
		e.run()
	}
}

func (c *clock) pop() event {
	n := len(c.events) - 1
	first, last, i := c.events[0], c.events[n], 0
	for 4*i+1 < n {
		least := 4*i + 1
		for child := least + 1; child <= 4*i+4 && child < n; child++ {
			if c.events[child].before(&c.events[least]) {
				least = child
			}
		}
		if last.before(&c.events[least]) {
			break
		}
		c.events[i], i = c.events[least], least
	}
	c.events[i] = last
	c.events[n] = event{}
	c.events = c.events[:n]
	return first
}

// each starts a job for every item, limit at a time, and calls then once all have
// called their done. It stands in for a driver's goroutines.
func each[T any](items []T, limit int, job func(i int, item T, done func()), then func()) {
	started, running, starting := 0, 0, false
	var fill func()
	done := func() {
		running--
		fill()
	}
	fill = func() {
		if starting {
			return // a job that ends at once must not deepen the stack
		}
		for starting = true; started < len(items) && running < limit; {
			started, running = started+1, running+1
			job(started-1, items[started-1], done)
		}
		if starting = false; running == 0 {
			then()
		}
	}
	fill()
}
