package swap

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	blocks "github.com/ipfs/go-block-format"
	"github.com/ipfs/go-cid"
	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/ringkad/ringkad/internal/task"
)

const (
	// maxSources is how many providers are used at once, and maxCandidates how
	// many a search collects.
	maxSources, maxCandidates = 8, 64
	reviewEvery               = 100 * time.Millisecond
	// maxEvents bounds the messages that wait. Past it, their streams do.
	maxEvents = 16
	// maxNamed is how many failed providers an error lists.
	maxNamed = 8
)

// Search calls found with the providers of some content, until it returns false. It
// returns an error if there is none.
type Search func(ctx context.Context, found func(peer.AddrInfo) bool) error

// ProvidersError says that providers were found, and none could serve.
type ProvidersError struct {
	Failures map[peer.ID]error
}

func (e *ProvidersError) Error() string {
	var lines []string
	for _, id := range slices.Sorted(maps.Keys(e.Failures)) {
		if len(lines) == maxNamed {
			lines = append(lines, fmt.Sprintf("and %d more", len(e.Failures)-maxNamed))
			break
		}
		lines = append(lines, fmt.Sprintf("%s: %v", id, e.Failures[id]))
	}
	return "no provider could serve it:\n  " + strings.Join(lines, "\n  ")
}

// Session fetches the blocks of one piece of content from its providers. It
// searches for them at the first Next. One goroutine may use it.
type Session struct {
	exchange *Exchange
	search   Search
	tasks    *task.Group
	events   chan func(now time.Time) // run by Next, which owns all below

	plan       *plan
	ready      []blocks.Block
	reviewed   time.Time
	searching  bool
	searchErr  error
	progressed bool // since the last search began
	seen       map[peer.ID]bool
	candidates []peer.AddrInfo
	providers  map[peer.ID]*provider // connecting or in the plan
	failures   map[peer.ID]error
}

// NewSession returns a session, which the caller must Close.
func (x *Exchange) NewSession(search Search) *Session {
	return &Session{
		exchange: x, search: search, tasks: task.NewGroup(), events: make(chan func(time.Time), maxEvents),
		plan: newPlan(), progressed: true, providers: map[peer.ID]*provider{}, failures: map[peer.ID]error{},
	}
}

// Close tells the providers to send no more.
func (s *Session) Close() {
	for c := range s.plan.wants {
		s.exchange.unwant(s, c)
	}
	for _, source := range s.plan.sources {
		s.providers[source.id].tell(order{cancels: slices.Collect(maps.Keys(source.owes))})
	}
	s.tasks.Close()
}

// Providers returns how many are in use.
func (s *Session) Providers() int { return len(s.plan.sources) }

// Want asks for a block of about the given size, which Next will return once.
func (s *Session) Want(c cid.Cid, size int) {
	s.exchange.want(s, c)
	s.plan.want(c, size)
}

// post has Next run an event. It waits while the queue is full.
func (s *Session) post(event func(now time.Time)) {
	select {
	case s.events <- event:
	case <-s.tasks.Context().Done():
	}
}

// Next returns a wanted block, whose hash has been checked. It returns the search's
// error if that found nobody, or a *ProvidersError.
func (s *Session) Next(ctx context.Context) (blocks.Block, error) {
	for len(s.ready) == 0 {
		// Nobody is judged while its messages wait: the caller may have been away.
		if len(s.events) == 0 {
			if err := s.advance(time.Now()); err != nil {
				return nil, err
			}
		} else {
			s.send(time.Now())
		}
		select {
		case event := <-s.events:
			event(time.Now())
		case <-time.After(reviewEvery):
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
	block := s.ready[0]
	s.ready[0], s.ready = nil, s.ready[1:]
	return block, nil
}

func (s *Session) advance(now time.Time) error {
	if now.Sub(s.reviewed) >= reviewEvery {
		s.reviewed = now
		s.listen(now)
		s.plan.review(now)
	}
	s.send(now)
	for len(s.candidates) > 0 && len(s.providers) < maxSources {
		info := s.candidates[0]
		s.candidates, s.providers[info.ID] = s.candidates[1:], s.connect(info)
	}
	switch {
	case len(s.providers) > 0 || s.searching:
	case s.progressed:
		s.startSearch() // those who failed may be back, and others may have come
	case len(s.failures) > 0:
		return &ProvidersError{s.failures}
	default:
		return s.searchErr
	}
	return nil
}

func (s *Session) listen(now time.Time) {
	for id, p := range s.providers {
		s.plan.heard(id, p.news(), now)
	}
}

// send carries out what the plan has decided.
func (s *Session) send(now time.Time) {
	s.plan.assign(now)
	for _, source := range s.plan.sources {
		s.providers[source.id].tell(source.order)
		source.order = order{}
	}
	for id, d := range s.plan.dropped {
		s.providers[id].tell(order{cancels: d.owed})
		s.providers[id].stop()
		s.failures[id] = d.why
		delete(s.providers, id)
	}
	clear(s.plan.dropped)
}

func (s *Session) startSearch() {
	s.searching, s.progressed, s.seen = true, false, map[peer.ID]bool{}
	s.tasks.Go(func(ctx context.Context) {
		count := 0
		err := s.search(ctx, func(info peer.AddrInfo) bool {
			s.post(func(time.Time) {
				if why := s.failures[info.ID]; !s.seen[info.ID] && !errors.Is(why, errLying) && !errors.Is(why, ErrRelayLimit) {
					s.seen[info.ID], s.candidates = true, append(s.candidates, info)
				}
			})
			count++
			return count < maxCandidates
		})
		s.post(func(time.Time) { s.searching, s.searchErr = false, err })
	})
}

// received takes the part of a provider's message that concerns this session.
func (s *Session) received(from peer.ID, good []blocks.Block, lacking []cid.Cid, wrong bool) {
	s.post(func(now time.Time) {
		s.listen(now)
		for _, block := range good {
			if s.plan.got(from, block.Cid(), now) {
				s.exchange.unwant(s, block.Cid())
				s.ready, s.progressed = append(s.ready, block), true
			}
		}
		for _, c := range lacking {
			s.plan.lacks(from, c)
		}
		if wrong {
			s.plan.wrong(from, now)
		}
	})
}
