package name

import (
	"cmp"
	"context"
	"time"

	"github.com/ipfs/boxo/ipns"

	"github.com/ringkad/ringkad/internal/task"
	"github.com/ringkad/ringkad/node"
)

const (
	// republishEvery is what IPFS does. Servers never hand a record on, so this is
	// also how soon a newcomer gets it.
	republishEvery = 4 * time.Hour
	namesAtOnce    = 16
	joinRetry      = time.Second
)

func (s *Service) keepPublished(ctx context.Context) {
	for s.node.Ready(ctx) != nil {
		if !task.Sleep(ctx, joinRetry) {
			return
		}
	}
	s.own.Run(ctx, namesAtOnce, func(ctx context.Context, keys []string) error {
		return cmp.Or(task.Map(keys, namesAtOnce, func(key string) error {
			name, err := ipns.NameFromRoutingKey([]byte(key))
			if err != nil {
				return err
			}
			return s.turns.Do(ctx, name, func() error { return s.republish(ctx, name) })
		})...)
	})
}

// republish keeps the sequence, so it never beats a record that it did not see.
func (s *Service) republish(ctx context.Context, name ipns.Name) error {
	// Signing again out of sight would keep the record from ever expiring here.
	if s.node.Status().State == node.CutOff {
		return node.ErrCutOff
	}
	own, theirs, err := s.known(ctx, name)
	if err != nil || own.key == nil { // it was stopped meanwhile
		return err
	}
	restored, err := s.node.Restored()
	if err != nil {
		return err
	}
	if reason := own.whyStop(theirs, restored || name.Peer() != s.node.ID(), time.Now()); reason != "" {
		s.log.Warn("a name is no longer republished", "name", name.String(), "reason", reason)
		return s.own.Delete(string(name.RoutingKey()))
	}
	_, err = s.send(ctx, own)
	return err
}
