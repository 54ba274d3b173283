// Package share shares files and folders over a node's swarm, and fetches them by
// their CID. It speaks UnixFS and Bitswap, so it works with IPFS: the CIDs are
// those of Kubo's unixfs-v1-2025 profile.
//
// Files are served from where they are. The node's store holds only an index.
package share

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/ipfs/go-cid"

	"github.com/ringkad/ringkad/internal/catalog"
	"github.com/ringkad/ringkad/internal/swap"
	"github.com/ringkad/ringkad/internal/task"
	"github.com/ringkad/ringkad/internal/unixfs"
	"github.com/ringkad/ringkad/node"
)

// MinRate is the lowest cap on a rate, in bytes a second.
const MinRate = swap.MinRate

// Config holds a service's options. The zero value works.
type Config struct {
	// UploadRate and DownloadRate cap the bytes a second of all transfers
	// together. Zero is no cap.
	UploadRate, DownloadRate int64
	// Logger is told of shares that go bad. Nil discards that.
	Logger *slog.Logger
}

// Service shares and fetches on one node. It is safe for concurrent use.
type Service struct {
	node     *node.Node
	log      *slog.Logger
	catalog  *catalog.Catalog
	exchange *swap.Exchange
	tasks    *task.Group // the upkeep, and every call
	due      task.Signal // wakes the upkeep
	close    func()

	announcing *task.Limiter[cid.Cid]
	mu         sync.Mutex
	announced  map[cid.Cid]bool // false if it is known not to be
}

// New starts serving what n has shared before, and announces it again. There can
// be one service, and no other Bitswap, on a host. Close it before the node.
func New(n *node.Node, config Config) (*Service, error) {
	if err := errors.Join(checkRate(config.UploadRate), checkRate(config.DownloadRate)); err != nil {
		return nil, err
	}
	s := &Service{
		node: n, log: cmp.Or(config.Logger, slog.New(slog.DiscardHandler)), tasks: task.NewGroup(), due: task.NewSignal(),
		announcing: task.NewLimiter[cid.Cid](1, 1024), announced: map[cid.Cid]bool{},
	}
	var err error
	if s.catalog, err = catalog.Open(n.Notebook, s.due.Raise); err != nil {
		return nil, err
	}
	s.exchange = swap.Start(swap.Config{Host: n.Host(), Blocks: s.catalog, FindPeer: n.FindPeer, Upload: config.UploadRate, Download: config.DownloadRate})
	s.close = sync.OnceFunc(func() {
		s.tasks.Close()
		s.exchange.Close()
	})
	s.tasks.Go(s.keepChecked)
	return s, nil
}

// Close ends the calls and transfers that are under way. Shares stay in the store.
func (s *Service) Close() { s.close() }

// enter ties a call to the service's life.
func (s *Service) enter(ctx context.Context) (_ context.Context, leave func(), err error) {
	if !s.tasks.Enter() {
		return nil, nil, node.ErrClosed
	}
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(s.tasks.Context(), func() { cancel(node.ErrClosed) })
	return ctx, func() {
		stop()
		cancel(nil)
		s.tasks.Leave()
	}, nil
}

// Share is a file or folder that is served from where it is.
type Share struct {
	CID    cid.Cid
	Path   string
	Files  int64 // symlinks too
	Bytes  int64
	Hidden int64 // names that were left out; a folder counts once
	Since  time.Time
	// Problem says why it is neither served nor announced. It is empty if all is well.
	Problem string
	// Announced says that the swarm has been told, since the service started.
	Announced bool
	// Earlier has the other CIDs under which the same path is still served. Only
	// Share sets it.
	Earlier []cid.Cid
}

func (s *Service) describe(c catalog.Share) Share {
	s.mu.Lock()
	defer s.mu.Unlock()
	return Share{c.Root, c.Path, c.Files, c.Bytes, c.Hidden, c.Since, c.Problem, c.Problem == "" && s.announced[c.Root], nil}
}

// Options adjust Share. The zero value works.
type Options struct {
	// Hidden takes in the names that start with a dot.
	Hidden bool
	// Progress, if set, is called after each block. Total stays zero.
	Progress func(Progress)
}

// Share indexes a file, folder or symlink, serves it and announces it. Symlinks are
// never followed. If only the announcement fails, it returns the share with the
// error, and keeps trying.
func (s *Service) Share(ctx context.Context, path string, options Options) (Share, error) {
	ctx, leave, err := s.enter(ctx)
	if err != nil {
		return Share{}, err
	}
	defer leave()
	if path, err = absolute(path); err != nil {
		return Share{}, err
	}
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
		return Share{}, invalid(fmt.Errorf("%q does not exist", path))
	}
	draft, err := s.catalog.Begin()
	if err != nil {
		return Share{}, err
	}
	defer draft.Close()
	importer := unixfs.Importer{Hidden: options.Hidden, Add: draft.Add, Progress: func(c unixfs.Count) {
		if options.Progress != nil {
			options.Progress(Progress{Bytes: c.Bytes, Files: c.Files})
		}
	}}
	importer.Private, _ = os.Stat(s.node.DataDir()) // nil if there is none
	root, count, err := importer.Import(ctx, path)
	if err != nil {
		return Share{}, explain(err)
	}
	return s.commit(ctx, draft, catalog.Share{Root: root, Path: path, Files: count.Files, Bytes: count.Bytes, Hidden: count.Hidden})
}

// commit starts serving a share, in place of those of its path that it outdates.
func (s *Service) commit(ctx context.Context, draft *catalog.Draft, fresh catalog.Share) (Share, error) {
	fresh, err := draft.Commit(fresh)
	if err != nil {
		return Share{}, err
	}
	earlier := func(old catalog.Share) bool { return old.Path == fresh.Path && old.Since.Before(fresh.Since) }
	for _, old := range s.catalog.List() {
		if earlier(old) && old.Root != fresh.Root {
			err = errors.Join(err, s.catalog.Check(ctx, old.ID))
		}
	}
	_, removeErr := s.remove(ctx, func(old catalog.Share) bool { return earlier(old) && (old.Root == fresh.Root || old.Problem != "") })
	if announceErr := s.announce(ctx, fresh.Root); announceErr != nil {
		s.due.Raise()
		err = errors.Join(err, fmt.Errorf("%s is shared, but the swarm could not be told yet: %w", fresh.Root, announceErr))
	}
	shared := s.describe(fresh)
	for _, old := range s.catalog.List() {
		if earlier(old) {
			shared.Earlier = append(shared.Earlier, old.Root)
		}
	}
	return shared, errors.Join(err, removeErr)
}

func (s *Service) remove(ctx context.Context, match func(catalog.Share) bool) (removed []Share, err error) {
	for _, old := range slices.DeleteFunc(s.catalog.List(), func(c catalog.Share) bool { return !match(c) }) {
		if err := s.catalog.Remove(old.ID); err != nil {
			return removed, err
		}
		err = errors.Join(err, s.withdraw(ctx, old.Root))
		removed = append(removed, s.describe(old))
	}
	return removed, err
}

// Unshare stops serving and announcing c, at every path, and returns those shares
// or node.ErrNotFound. The files stay.
func (s *Service) Unshare(ctx context.Context, c cid.Cid) ([]Share, error) {
	ctx, leave, err := s.enter(ctx)
	if err != nil {
		return nil, err
	}
	defer leave()
	if !c.Defined() {
		return nil, invalid(errors.New("the CID is undefined"))
	}
	removed, err := s.remove(ctx, func(old catalog.Share) bool { return bytes.Equal(old.Root.Hash(), c.Hash()) })
	if err == nil && len(removed) == 0 {
		err = node.ErrNotFound
	}
	return removed, err
}

// Shares looks at the shared files, and returns every share, oldest first.
func (s *Service) Shares(ctx context.Context) ([]Share, error) {
	ctx, leave, err := s.enter(ctx)
	if err != nil {
		return nil, err
	}
	defer leave()
	if err := s.check(ctx); err != nil {
		return nil, err
	}
	shares := []Share{}
	for _, c := range s.catalog.List() {
		if shares = append(shares, s.describe(c)); c.Problem == "" && !shares[len(shares)-1].Announced {
			s.due.Raise()
		}
	}
	return shares, nil
}

func absolute(path string) (string, error) {
	if path == "" {
		return "", invalid(errors.New("the path is empty"))
	}
	return filepath.Abs(path)
}
