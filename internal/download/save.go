package download

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"os"
	"path"
	"syscall"

	"github.com/dustin/go-humanize"
	"github.com/ipfs/go-cid"
	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"

	"github.com/ringkad/ringkad/internal/unixfs"
	"github.com/ringkad/ringkad/protocol/pb"
	"github.com/ringkad/ringkad/storage"
)

const (
	// diskMargin is left free: the node's store may be on the same disk.
	diskMargin = 64 << 20
	// worthKeeping is how many bytes of folders and first blocks earn a second try.
	worthKeeping = 256 << 10
)

// Destination says where a download goes.
type Destination struct {
	Path    string // absolute
	Replace bool
	// Index, if set, is given every block, as it lies under Path.
	Index func(*pb.Piece) error
}

// Save puts content at a path, once it is complete and on disk. After a failure
// that another try may get past, what it has is kept for that try.
func (d *Download) Save(ctx context.Context, root cid.Cid, to Destination) (err error) {
	s, err := openStage(to.Path, root)
	if err != nil {
		return err
	}
	defer func() {
		keep := err != nil && !errors.Is(err, unixfs.ErrRefused) && (s.resumed || d.progress.Bytes > 0 || d.progress.Received > worthKeeping)
		if errors.Is(err, syscall.ENOSPC) {
			err = fmt.Errorf("the disk of %q is full", to.Path)
		}
		if keep {
			err = fmt.Errorf("%w\nWhat has arrived is kept in %q, and the next try goes on from there", err, s.dir)
		}
		err = errors.Join(err, s.close(keep))
	}()
	file, err := s.root.OpenFile(scratchName, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	d.scratch = readScratch(file)
	top, err := d.survey(ctx, root, false, func(c cid.Cid, block []byte) error {
		if to.Index == nil {
			return nil
		}
		return to.Index(&pb.Piece{Hash: c.Hash(), Head: block})
	})
	if err == nil {
		err = d.admit(top, s)
	}
	if err == nil {
		err = d.fill(ctx, top, s, to.Index)
	}
	if err == nil {
		err = s.publish(to.Replace)
	}
	return err
}

// admit returns an error for content that is past a limit, or that this disk cannot hold.
func (d *Download) admit(top *item, s *stage) error {
	if err := d.measure(top, 0); err != nil {
		return err
	}
	if s.foldsCase() {
		if err := checkFolded(top, map[*item]bool{}); err != nil {
			return err
		}
	}
	// The files count afresh, first blocks and all.
	d.progress.Total, d.progress.Files, d.structure = top.total.bytes, top.total.files, 0
	free, err := storage.FreeBytes(s.dir)
	if needed := top.total.bytes - s.held(); err == nil && needed > 0 && needed > free-diskMargin {
		return fmt.Errorf("the disk of %q has %s free, and this needs %s and %s to spare",
			s.path, humanize.IBytes(uint64(free)), humanize.IBytes(uint64(needed)), humanize.IBytes(diskMargin))
	}
	return cmp.Or(err, d.Changed(d.progress))
}

func checkFolded(it *item, checked map[*item]bool) error {
	if checked[it] || len(it.entries) == 0 {
		return nil
	}
	checked[it] = true
	names, fold := map[string]string{}, cases.Fold()
	for _, e := range it.entries {
		folded := norm.NFD.String(fold.String(norm.NFD.String(e.name)))
		if other, taken := names[folded]; taken {
			return unixfs.Refuse("a folder has both %.80q and %.80q, which this disk takes for one name", other, e.name)
		}
		if names[folded] = e.name; e.kind == unixfs.Folder {
			if err := checkFolded(e.item, checked); err != nil {
				return err
			}
		}
	}
	return nil
}

// walk yields it and all that is below, parents first, with their paths.
func (it *item) walk(within string) iter.Seq2[string, *item] {
	return func(yield func(string, *item) bool) { it.visit(within, yield) }
}

func (it *item) visit(within string, yield func(string, *item) bool) bool {
	if !yield(within, it) {
		return false
	}
	for _, e := range it.entries {
		if !e.visit(path.Join(within, e.name), yield) {
			return false
		}
	}
	return true
}

// fill makes the symlinks last, so that nothing is ever written through one.
func (d *Download) fill(ctx context.Context, top *item, s *stage, index func(*pb.Piece) error) error {
	files, c := newDisk(s), &contents{Download: d, index: index}
	nextItem, stop := iter.Pull2(top.walk("."))
	defer stop()
	err := d.run(ctx, func() (job, bool, error) {
		for len(c.stack) == 0 {
			within, it, ok := nextItem()
			switch name := path.Join(contentName, within); {
			case !ok || ctx.Err() != nil:
				return job{}, false, context.Cause(ctx)
			case it.kind == unixfs.File:
				c.add(it, within, &diskFile{disk: files, name: name})
			case it.kind == unixfs.Folder:
				if err := s.root.Mkdir(name, 0o777); err != nil && (!s.resumed || !errors.Is(err, fs.ErrExist)) {
					return job{}, false, err
				}
			}
		}
		return c.pop(), true, nil
	})
	if err = cmp.Or(err, files.finish()); err != nil {
		return err
	}
	for within, it := range top.walk(".") {
		if it.kind == unixfs.Symlink && err == nil {
			err = d.link(ctx, s, within, it, index)
		}
	}
	return err
}

func (d *Download) link(ctx context.Context, s *stage, within string, it *item, index func(*pb.Piece) error) error {
	name := path.Join(contentName, within)
	if target, _ := s.root.Readlink(name); target != it.target {
		if err := s.root.Symlink(it.target, name); err != nil {
			return err
		}
	}
	if index == nil {
		return nil
	}
	block, err := d.get(ctx, it.cid)
	if err != nil {
		return err
	}
	return index(&pb.Piece{Hash: it.cid.Hash(), Head: block, File: &pb.File{Path: []byte(within), Link: []byte(it.target)}})
}
