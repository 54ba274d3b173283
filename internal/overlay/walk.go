package overlay

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/ringkad/ringkad/internal/lookup"
	"github.com/ringkad/ringkad/internal/task"
	"github.com/ringkad/ringkad/kbucket"
)

// Query describes a walk whose replies have type R.
type Query[R any] struct {
	Key string
	// Width is how many of the closest live peers must answer.
	Width int
	// Opening bounds the first requests of a search that any one reply may end.
	// Zero means no bound.
	Opening int
	// Majority says that the walk may well be abandoned once more than half of
	// its front has answered.
	Majority bool
	Care     lookup.Care
	// Widening is for walks that find or store data.
	Widening lookup.Widening
	// Paths says how the walk keeps a liar from leading it astray.
	Paths Paths
	// Budget bounds the requests. Zero is the usual bound.
	Budget int
	// Allowance is added to all patience, for requests that are large.
	Allowance time.Duration
	// Seeds are whom to start from. Nil means the table's best.
	Seeds []*kbucket.Contact
	// Self, if set, is a candidate like any other. Ask must then answer for it.
	Self *kbucket.Contact
	// Seeded, if set, is shown the lookup before anyone is asked.
	Seeded func(*lookup.Lookup)
	// Ask sends the request to one peer, and returns its reply and the closer
	// peers in it.
	Ask func(context.Context, *kbucket.Contact) (R, []*kbucket.Contact, error)
}

// Paths says when a walk from the table takes disjoint paths.
type Paths uint8

const (
	// WhereSparse takes them until it is among peers as dense as the swarm's.
	WhereSparse Paths = iota
	// ToTheEnd is for walks that measure that density, or cannot trust it.
	ToTheEnd
	// NoPaths is for walks whose result only seeds others.
	NoPaths
)

// ErrMisled means that a walk used up its requests on peers that do not exist.
var ErrMisled = errors.New("the lookup was led to hundreds of peers that do not answer, and gave up; the key may be under attack")

// Walk drives one lookup. Its requests run under the overlay, not the caller:
// libp2p counts a cancelled dial against the network, and a late answer still
// teaches the table. One goroutine at a time may use a Walk, and may abandon it.
type Walk[R any] struct {
	*lookup.Lookup
	overlay *Overlay
	query   Query[R]
	target  kbucket.Position
	guard   lookup.Guard
	// Failure is the first error of any request, for explaining a walk that
	// found nobody.
	Failure error
	shed    []*lookup.Candidate

	arrived task.Signal
	mu      sync.Mutex
	events  []event[R] // at most two for each request, and a survey
}

// event is a new connection, an answer, an error, or what a survey found.
type event[R any] struct {
	from           *lookup.Candidate // nil for a survey
	ip             netip.Addr
	at             time.Time
	dialed         bool
	reply          R
	closer, around []*kbucket.Contact
	err            error
}

// Step is a change in a walk. From is nil unless the change is an answer.
type Step[R any] struct {
	From  *lookup.Candidate
	Reply R
}

// Start sends a walk's first requests.
func Start[R any](o *Overlay, q Query[R]) *Walk[R] {
	w := &Walk[R]{overlay: o, query: q, target: kbucket.PositionOf(q.Key), arrived: task.NewSignal()}
	seeds, reserve, outlook := q.Seeds, 0, lookup.Outlook{Most: q.Opening, Majority: q.Majority, Whole: o.swept.Load()}
	var step time.Duration
	o.mu.Lock()
	if w.guard = o.guard(); seeds == nil {
		seeds = lookup.Seeds(o.table, &w.target, time.Now())
		reserve, outlook.SwarmSize, step = o.pace.Reserve(q.Width), o.table.SwarmSize(), o.pace.Median()
	}
	o.mu.Unlock()
	if q.Self != nil {
		seeds = append(seeds, q.Self)
	}
	w.Lookup = lookup.New(lookup.Config{
		Target: w.target, Width: q.Width, Reserve: reserve, Patience: w.patience, Guard: w.guard, Widening: q.Widening, Budget: q.Budget,
	}, seeds)
	if q.Seeds == nil && len(seeds) > 0 {
		outlook.Delay = func(c *kbucket.Contact) time.Duration { return o.delay(c, step) }
		if outlook.Wary = q.Paths == ToTheEnd; q.Paths != NoPaths {
			outlook.Roots = func() []*kbucket.Contact { return o.Closest(&w.target, lookup.Paths, "") }
		}
		w.Open(outlook)
	}
	if q.Seeded != nil {
		q.Seeded(w.Lookup)
	}
	w.send()
	return w
}

// delay returns how long c will probably take to answer, given a usual step.
func (o *Overlay) delay(c *kbucket.Contact, step time.Duration) time.Duration {
	if c.ID() == o.config.Self {
		return lookup.OwnDelay(step)
	}
	return lookup.Delay(o.Standing(c), step, o.config.Network.Direct(c))
}

func (w *Walk[R]) patience(c *kbucket.Contact) lookup.Patience {
	return w.overlay.Patience(c, w.query.Care).Plus(w.query.Allowance)
}

// Steps yields every change until the walk is done, ctx ends or the overlay
// closes; Err then tells which. A loop that breaks can be resumed by another.
func (w *Walk[R]) Steps(ctx context.Context) iter.Seq[Step[R]] {
	return func(yield func(Step[R]) bool) {
		timer := time.NewTimer(time.Hour)
		defer timer.Stop()
		for w.send(); !w.Done() && w.Err(ctx) == nil; w.send() {
			var step Step[R]
			if e, ok := w.pop(); ok {
				step = w.apply(e)
			} else {
				if timer.Stop(); !w.Wake().IsZero() { // otherwise only a survey is out
					timer.Reset(time.Until(w.Wake()))
				}
				select {
				case <-w.arrived:
					continue
				case <-ctx.Done():
					return
				case <-w.overlay.tasks.Context().Done():
					return
				case <-timer.C:
				}
			}
			w.expire()
			if !yield(step) {
				return
			}
		}
	}
}

// Finish runs the walk to its end.
func (w *Walk[R]) Finish(ctx context.Context) error {
	for range w.Steps(ctx) {
	}
	return w.Err(ctx)
}

// Err returns why the walk cannot go on, unless it has come to a good end.
func (w *Walk[R]) Err(ctx context.Context) error {
	if err := w.overlay.interrupted(ctx); err != nil || !w.Misled() || !w.Done() {
		return err
	}
	return ErrMisled
}

// Overloaded reports whether half of the closest live peers have shed the request.
func (w *Walk[R]) Overloaded() bool {
	shed, live := 0, 0
	for _, c := range w.Candidates() {
		if busy := c.State != lookup.Answered && slices.Contains(w.shed, c); live < w.query.Width && (busy || c.State == lookup.Answered) {
			if live++; busy {
				shed++
			}
		}
	}
	return shed > 0 && 2*shed >= live
}

// Answered returns the front's peers that have answered, nearest first.
func (w *Walk[R]) Answered() []*kbucket.Contact {
	var contacts []*kbucket.Contact
	for _, c := range w.Front() {
		if c.State == lookup.Answered {
			contacts = append(contacts, c.Contact)
		}
	}
	return contacts
}

func (w *Walk[R]) apply(e event[R]) Step[R] {
	switch {
	case e.from == nil:
		w.Surveyed(e.closer)
	case e.dialed:
		w.Reach(e.from, e.at)
	case e.err != nil:
		w.Fail(e.from, e.at)
		if w.Failure = cmp.Or(w.Failure, e.err); errors.Is(e.err, task.ErrBusy) {
			w.shed = append(w.shed, e.from)
		}
	default:
		first := e.from.State != lookup.Answered
		if w.Answer(e.from, e.closer, e.around, e.at); w.locates(e.from.Contact) {
			w.Locate(e.from, e.ip)
		}
		if first {
			return Step[R]{e.from, e.reply}
		}
	}
	return Step[R]{}
}

// expire does not let the lookup's clock pass an event that is still queued,
// so our own delays never make a peer look late.
func (w *Walk[R]) expire() {
	w.mu.Lock()
	heardUntil := time.Now()
	if len(w.events) > 0 {
		heardUntil = w.events[0].at
	}
	w.mu.Unlock()
	for _, c := range w.Expire(heardUntil) {
		w.overlay.failed(c.Contact, true)
	}
}

func (w *Walk[R]) send() {
	for _, c := range w.Next(time.Now()) {
		contact, fringe := c.Contact, c.Fringe && w.query.Seeds == nil
		w.overlay.requests.Go(func(ctx context.Context) { w.request(ctx, c, contact, fringe) })
	}
	if parts, maxBits, due := w.Survey(); due {
		w.overlay.requests.Go(func(ctx context.Context) { w.push(event[R]{closer: w.overlay.survey(ctx, parts, maxBits)}) })
	}
	if w.query.Width >= kbucket.K && w.query.Seeds == nil && w.Done() {
		w.overlay.looked(&w.target)
	}
}

// locates reports whether the walk must know where c answers from.
func (w *Walk[R]) locates(c *kbucket.Contact) bool {
	return w.guard.Diverse && w.query.Widening != lookup.Narrow && c.ID() != w.overlay.config.Self
}

// request must not read c, which belongs to the walk's goroutine.
func (w *Walk[R]) request(ctx context.Context, c *lookup.Candidate, contact *kbucket.Contact, fringe bool) {
	o, e := w.overlay, event[R]{from: c}
	e.err = o.call(ctx, contact, oneStep, func() { w.push(event[R]{from: c, dialed: true}) }, func(ctx context.Context) (err error) {
		var beside sync.WaitGroup
		if fringe && contact != w.query.Self {
			// The main request decides whether the peer has failed.
			beside.Go(func() { e.around, _ = o.config.Find(ctx, contact, string(contact.ID())) })
		}
		e.reply, e.closer, err = w.query.Ask(ctx, contact)
		beside.Wait()
		return err
	})
	if w.locates(contact) {
		e.ip = o.config.Network.Locate(contact.ID())
	}
	e.closer, e.around = o.heard(e.closer), o.heard(e.around)
	w.push(e)
}

func (w *Walk[R]) push(e event[R]) {
	w.mu.Lock()
	e.at = time.Now()
	w.events = append(w.events, e)
	w.mu.Unlock()
	w.arrived.Raise()
}

func (w *Walk[R]) pop() (e event[R], ok bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.events) == 0 {
		return e, false
	}
	e, w.events = w.events[0], w.events[1:]
	return e, true
}
