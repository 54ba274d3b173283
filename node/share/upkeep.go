package share

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/ipfs/go-cid"

	"github.com/ringkad/ringkad/internal/catalog"
	"github.com/ringkad/ringkad/internal/task"
	"github.com/ringkad/ringkad/node"
)

const (
	// A check looks at every shared file, so it rests for checkEvery, and for
	// restFactor times as long as it took, up to maxRest.
	checkEvery, maxRest = time.Minute, time.Hour
	restFactor          = 200
	announcesAtOnce     = 8
)

// keepChecked notices files that change, and announces what is not announced yet.
// The node repeats announcements from then on.
func (s *Service) keepChecked(ctx context.Context) {
	for rest := time.Duration(0); s.due.Wait(ctx, rest); {
		start := time.Now()
		err := s.check(ctx)
		rest = checkEvery + min(restFactor*time.Since(start), maxRest)
		if err != nil && ctx.Err() == nil {
			s.log.Warn("could not check the shared files", "error", err)
		}
		unannounced := slices.DeleteFunc(s.catalog.List(), func(c catalog.Share) bool { return c.Problem != "" || s.describe(c).Announced })
		if len(unannounced) > 0 && s.node.Ready(ctx) == nil {
			task.Each(unannounced, announcesAtOnce, func(c catalog.Share) {
				_ = s.announce(ctx, c.Root) // the list shows it, and the next check tries again
			})
		}
	}
}

// check stops announcing the shares whose files have changed.
func (s *Service) check(ctx context.Context) (err error) {
	for _, c := range s.catalog.List() {
		err = errors.Join(err, s.catalog.Check(ctx, c.ID))
	}
	for _, c := range s.catalog.List() {
		s.mu.Lock()
		announced, known := s.announced[c.Root]
		s.mu.Unlock()
		if c.Problem != "" && (announced || !known) && !s.catalog.Serves(c.Root) {
			s.log.Warn("a share is no longer served", "cid", c.Root, "problem", c.Problem)
			err = errors.Join(err, s.withdraw(ctx, c.Root))
		}
	}
	return err
}

// announce and withdraw each look again at whether root is served, since the
// other may have come between.
func (s *Service) announce(ctx context.Context, root cid.Cid) error {
	return s.announcing.Do(ctx, root, func() error {
		if !s.catalog.Serves(root) {
			return nil
		}
		_, err := s.node.Announce(ctx, root)
		s.note(root, err == nil)
		return err
	})
}

func (s *Service) withdraw(ctx context.Context, root cid.Cid) error {
	ctx = context.WithoutCancel(ctx) // or the node would announce it for ever
	return s.announcing.Do(ctx, root, func() error {
		if s.catalog.Serves(root) {
			return nil
		}
		s.note(root, false)
		if err := s.node.Unprovide(ctx, root); !errors.Is(err, node.ErrNotFound) {
			return err
		}
		return nil
	})
}

func (s *Service) note(root cid.Cid, announced bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.announced[root] = announced
}
