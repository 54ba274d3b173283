// Package name publishes and resolves IPNS names: signed pointers from a key to a
// path, which travel over the standard protocol, and so work with IPFS.
package name

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/ipfs/boxo/ipns"
	"github.com/ipfs/boxo/path"
	"github.com/libp2p/go-libp2p/core/crypto"
	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/ringkad/ringkad/internal/schedule"
	"github.com/ringkad/ringkad/internal/task"
	"github.com/ringkad/ringkad/node"
	"github.com/ringkad/ringkad/protocol"
)

// MinLifetime leaves time to republish, which is looked into once a minute.
const MinLifetime = 10 * time.Minute

// maxWaiting bounds the calls that wait for their turn at a name.
const maxWaiting = 1024

// Config holds a service's options. The zero value works.
type Config struct {
	// Logger is told of names that are not republished. Nil discards that.
	Logger *slog.Logger
}

// Service publishes names on one node. It is safe for concurrent use.
type Service struct {
	node  *node.Node
	log   *slog.Logger
	own   *schedule.Schedule // by routing key: a publication
	turns *task.Limiter[ipns.Name]
	tasks *task.Group
}

// New goes on republishing what n has published before. There can be one service on
// a node. Close it before the node.
func New(n *node.Node, config Config) *Service {
	s := &Service{node: n, log: cmp.Or(config.Logger, slog.New(slog.DiscardHandler)), turns: task.NewLimiter[ipns.Name](1, maxWaiting), tasks: task.NewGroup()}
	s.own = schedule.New(n.Notebook("ipns"), s.log)
	s.tasks.Go(s.keepPublished)
	return s
}

// Close stops republishing. The names stay in the store.
func (s *Service) Close() { s.tasks.Close() }

// Record is what a name points at.
type Record struct {
	Name     ipns.Name
	Value    path.Path
	Sequence uint64
	Expires  time.Time
	// TTL is how long a reader may cache it.
	TTL time.Duration
}

// Options adjust Publish. The zero value works.
type Options struct {
	// Key is whose name it is. Nil is the node's publishing key. To republish, the
	// node keeps the key in its data folder.
	Key crypto.PrivKey
	// Lifetime is how long each signature holds: 48 hours if it is zero. Servers
	// keep a record for no longer than that in any case.
	Lifetime time.Duration
	// TTL is 5 minutes if it is zero.
	TTL time.Duration
}

func (o Options) check(value path.Path) error {
	switch {
	case value == nil:
		return fmt.Errorf("%w: the path is nil", node.ErrInvalid)
	case o.Lifetime != 0 && (o.Lifetime < MinLifetime || o.Lifetime > protocol.MaxTTL):
		return fmt.Errorf("%w: a name's lifetime is from 10m to 10 years, not %v", node.ErrInvalid, o.Lifetime)
	case o.TTL < 0:
		return fmt.Errorf("%w: the ttl is negative", node.ErrInvalid)
	}
	return nil
}

// Publish points a key's name at value, above every record that the swarm or this
// node has for it. The service republishes it, across restarts, until Stop or until
// another node has published the name.
func (s *Service) Publish(ctx context.Context, value path.Path, o Options) (published Record, err error) {
	p := publication{key: cmp.Or(o.Key, s.node.PublisherKey()), lifetime: cmp.Or(o.Lifetime, ipns.DefaultRecordLifetime)}
	name, err := nameOf(p.key)
	if err = cmp.Or(o.check(value), err); err != nil {
		return Record{}, err
	}
	err = s.turns.Do(ctx, name, func() error {
		own, theirs, err := s.known(ctx, name)
		if err != nil {
			return err
		}
		p.Record = Record{Name: name, Value: value, TTL: cmp.Or(o.TTL, ipns.DefaultRecordTTL)}
		if p.Sequence, err = successor(max(own.Sequence, theirs.Sequence), time.Now()); err != nil {
			return err
		}
		published, err = s.send(ctx, p)
		return err
	})
	return published, err
}

// known returns the node's own last record and the swarm's best, each zero if there is none.
func (s *Service) known(ctx context.Context, name ipns.Name) (own publication, theirs Record, err error) {
	if own, err = s.load(name); err != nil && !errors.Is(err, node.ErrNotFound) {
		return own, theirs, err
	}
	if theirs, err = s.find(ctx, name); errors.Is(err, node.ErrNotFound) {
		err = nil
	}
	return own, theirs, err
}

// send signs p afresh. It notes p first, so that no sequence is used for two values.
func (s *Service) send(ctx context.Context, p publication) (Record, error) {
	p.Expires = time.Now().Add(p.lifetime)
	signed, note, err := p.sign()
	if err != nil {
		return Record{}, err
	}
	job := schedule.Job{Name: string(p.Name.RoutingKey()), Payload: note}
	if err := s.own.Put(job); err != nil {
		return Record{}, err
	}
	if err := s.node.PutValue(ctx, job.Name, signed); err != nil {
		return Record{}, fmt.Errorf("%w; %w, as this peer keeps trying", err, node.ErrUncertain)
	}
	job.Wait = min(republishEvery, p.lifetime/2)
	return p.Record, s.own.Put(job)
}

// Stop ends the republishing of a key's name, which lasts until its record expires.
// A nil key is the node's publishing key. It returns node.ErrNotFound if the service
// does not republish that name.
func (s *Service) Stop(ctx context.Context, key crypto.PrivKey) (last Record, err error) {
	name, err := nameOf(cmp.Or(key, s.node.PublisherKey()))
	if err != nil {
		return Record{}, err
	}
	err = s.turns.Do(ctx, name, func() error {
		own, err := s.load(name)
		if last = own.Record; err != nil {
			return err
		}
		return s.own.Delete(string(name.RoutingKey()))
	})
	return last, err
}

// Resolve returns a name's best valid record, or node.ErrNotFound. A value that is
// itself a name is not followed.
func (s *Service) Resolve(ctx context.Context, name ipns.Name) (Record, error) {
	if err := name.Peer().Validate(); err != nil {
		return Record{}, fmt.Errorf("%w: %w", node.ErrInvalid, err)
	}
	found, err := s.find(ctx, name)
	if err == nil && found.Value == nil {
		return Record{}, fmt.Errorf("the record of %s holds no path", name)
	}
	return found, err
}

func (s *Service) find(ctx context.Context, name ipns.Name) (Record, error) {
	signed, err := s.node.GetValue(ctx, string(name.RoutingKey()))
	if err != nil {
		return Record{}, err
	}
	return decode(name, signed)
}

func nameOf(key crypto.PrivKey) (ipns.Name, error) {
	id, err := peer.IDFromPrivateKey(key)
	return ipns.NameFromPeer(id), err
}
