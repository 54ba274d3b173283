package share

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/ipfs/go-cid"
	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/ringkad/ringkad/internal/catalog"
	"github.com/ringkad/ringkad/internal/download"
	"github.com/ringkad/ringkad/internal/unixfs"
	"github.com/ringkad/ringkad/node"
)

// The limits of a fetch that names none. A few blocks can describe any amount.
const (
	DefaultMaxBytes = 64 << 30
	DefaultMaxFiles = 1_000_000
)

// FetchOptions adjust Fetch, Stream and List. The zero value works.
type FetchOptions struct {
	// MaxBytes and MaxFiles bound what the content may expand to. Folders count as files.
	MaxBytes, MaxFiles int64
	// Rate caps the bytes a second of this call. Zero is no cap.
	Rate int64
	// Progress, if set, is called after each block.
	Progress func(Progress)

	// Replace lets Fetch replace what is at its path, once the new content is complete.
	Replace bool
	// Seed has Fetch share the content from its new place.
	Seed bool
}

// Progress is how far a call has got.
type Progress struct {
	// Bytes of Total are done. Total is zero while it is unknown.
	Bytes, Total int64
	Files        int64
	// Received is how many bytes of blocks came over the network.
	Received  int64
	Providers int // in use
}

// Fetched is the outcome of a fetch.
type Fetched struct {
	CID cid.Cid // at the end of the Ref's path
	Progress
}

// Fetch puts a file or folder at path, which appears only when it is complete. It
// pulls from several providers at once, and checks every block. After a failure, the
// next Fetch of the same content to the same path moves only what is missing.
func (s *Service) Fetch(ctx context.Context, ref Ref, path string, options FetchOptions) (Fetched, error) {
	path, err := absolute(path)
	if err == nil {
		err = s.checkDestination(path, options.Replace)
	}
	if err != nil {
		return Fetched{}, explain(err)
	}
	return s.download(ctx, ref, options, func(ctx context.Context, d *download.Download, at *Fetched) error {
		to := download.Destination{Path: path, Replace: options.Replace}
		if !options.Seed {
			return d.Save(ctx, at.CID, to)
		}
		draft, err := s.catalog.Begin()
		if err != nil {
			return err
		}
		defer draft.Close()
		to.Index = draft.Add
		if err = d.Save(ctx, at.CID, to); err == nil {
			_, err = s.commit(ctx, draft, catalog.Share{Root: at.CID, Path: path, Files: at.Files, Bytes: at.Total})
		}
		return err
	})
}

func (s *Service) checkDestination(path string, replace bool) error {
	if info, err := os.Stat(filepath.Dir(path)); err != nil || !info.IsDir() {
		return invalid(fmt.Errorf("%q is not a folder", filepath.Dir(path)))
	}
	if replace && s.node.DataDir() != "" && Holds(path, s.node.DataDir()) {
		return invalid(fmt.Errorf("%q holds the peer's data folder, and cannot be replaced", path))
	}
	return download.CheckFree(path, replace)
}

// Holds reports whether replacing what is at path would remove a folder.
func Holds(path, folder string) bool {
	outer, err := os.Lstat(path)
	folder, _ = filepath.Abs(folder) // without a working folder, nothing is found below
	folder, _ = filepath.EvalSymlinks(folder)
	for last := ""; err == nil && folder != last; last, folder = folder, filepath.Dir(folder) {
		if info, err := os.Stat(folder); err == nil && os.SameFile(outer, info) {
			return true
		}
	}
	return false
}

// Stream writes a file's bytes to w, in order, each block once it is checked.
// Progress is told the Total before the first of them.
func (s *Service) Stream(ctx context.Context, ref Ref, w io.Writer, options FetchOptions) (Fetched, error) {
	return s.download(ctx, ref, options, func(ctx context.Context, d *download.Download, at *Fetched) error {
		return d.Stream(ctx, at.CID, w)
	})
}

// Kind says what an entry of a folder is.
type Kind string

// The kinds of entry.
const (
	File    Kind = "file"
	Folder  Kind = "folder"
	Symlink Kind = "symlink"
)

// Entry is a line of a listing.
type Entry struct {
	Name   string
	CID    cid.Cid
	Kind   Kind
	Size   int64  // of a file, as its folder or its first block says
	Target string // of a symlink
}

// List returns a folder's entries in order of name, or a file as the only one.
func (s *Service) List(ctx context.Context, ref Ref, options FetchOptions) ([]Entry, error) {
	entries := []Entry{}
	_, err := s.download(ctx, ref, options, func(ctx context.Context, d *download.Download, at *Fetched) error {
		found, err := d.List(ctx, at.CID)
		for _, e := range found {
			kind := [...]Kind{unixfs.File: File, unixfs.Folder: Folder, unixfs.Symlink: Symlink}[e.Kind]
			entries = append(entries, Entry{cmp.Or(e.Name, ref.Base()), e.CID, kind, e.Size, e.Target})
		}
		return err
	})
	return entries, err
}

// download finds the content at the end of a ref's path, and hands it to get.
func (s *Service) download(ctx context.Context, ref Ref, options FetchOptions, get func(context.Context, *download.Download, *Fetched) error) (at Fetched, err error) {
	if err := cmp.Or(checkRate(options.Rate), ref.check()); err != nil {
		return at, err
	} else if options.MaxBytes < 0 || options.MaxFiles < 0 {
		return at, invalid(errors.New("a limit cannot be negative"))
	}
	ctx, leave, err := s.enter(ctx)
	if err != nil {
		return at, err
	}
	defer leave()
	session := s.exchange.NewSession(func(ctx context.Context, found func(peer.AddrInfo) bool) error { return s.search(ctx, ref.CID, found) })
	defer session.Close()
	d := &download.Download{
		Source: session, Local: s.local, Window: download.DefaultWindow,
		Limits: download.Limits{Bytes: cmp.Or(options.MaxBytes, DefaultMaxBytes), Files: min(cmp.Or(options.MaxFiles, DefaultMaxFiles), 1<<60)},
	}
	if options.Rate > 0 {
		d.Window = int(min(options.Rate/4, download.DefaultWindow))
	}
	pace := pacer{rate: options.Rate}
	d.Changed = func(p download.Progress) error {
		if at.Progress = (Progress{p.Bytes, p.Total, p.Files, p.Received, session.Providers()}); options.Progress != nil {
			options.Progress(at.Progress)
		}
		return pace.wait(ctx, p.Received)
	}
	if at.CID, err = d.Resolve(ctx, ref.CID, ref.names()); err == nil {
		err = get(ctx, d, &at)
	}
	return at, explain(err)
}

func (s *Service) local(c cid.Cid) []byte {
	block, _, _ := s.catalog.AppendBlock(nil, c) // whatever is wrong, the network may have it
	return block
}

// search finds the providers other than this peer.
func (s *Service) search(ctx context.Context, c cid.Cid, found func(peer.AddrInfo) bool) error {
	others := false
	err := s.node.FindProviders(ctx, c, func(info peer.AddrInfo) bool {
		others = others || info.ID != s.node.ID()
		return info.ID == s.node.ID() || found(info)
	})
	if !others && (err == nil || errors.Is(err, node.ErrNotFound)) {
		return markedError{fmt.Errorf("nobody provides %s", c), node.ErrNotFound}
	}
	return err
}
