// Package download turns a stranger's DAG into files, within limits. It reads the
// folders first, so that what is hostile is refused before anything is written.
package download

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"strings"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	blocks "github.com/ipfs/go-block-format"
	"github.com/ipfs/go-cid"
	"github.com/multiformats/go-multihash"

	"github.com/ringkad/ringkad/internal/unixfs"
)

const (
	// DefaultWindow is how many bytes are on their way at once: a fast link's
	// worth at 100 ms, for each of a few providers.
	DefaultWindow = 32 << 20
	maxWaiting    = 1024
	// recentBytes of blocks are kept, since runs of equal ones are common.
	recentBytes = 4 << 20
)

// Source brings blocks whose hash it has checked.
type Source interface {
	// Want asks for a block of about the given size.
	Want(c cid.Cid, size int)
	// Next returns one of the wanted blocks.
	Next(ctx context.Context) (blocks.Block, error)
}

// Limits bound what some content may expand to.
type Limits struct {
	Bytes int64
	Files int64 // folders and symlinks too
}

// Progress is how far a download has got.
type Progress struct {
	// Bytes of Total are in place. Total is zero until the folders have been read.
	Bytes, Total int64
	Files        int64 // in all; symlinks too
	// Received counts the blocks that came over the network, in bytes.
	Received int64
}

// Download gets one piece of content. One goroutine may use it.
type Download struct {
	Source Source
	// Local returns a block that needs no network, or nil.
	Local  func(cid.Cid) []byte
	Limits Limits
	Window int
	// Changed is told of progress, after each block. An error ends the download.
	Changed func(Progress) error

	progress    Progress
	scratch     *scratch // nil unless it goes to disk
	recent      *simplelru.LRU[cid.Cid, []byte]
	recentBytes int
	structure   int64 // bytes of blocks that are not content
}

// job is something to do with a block.
type job struct {
	cid  cid.Cid
	size int64 // about
	// have returns the block if it is already in place, or nil. It may be nil.
	have func() []byte
	done func(block []byte, inPlace bool) error
}

// run does the jobs that next hands out, as their blocks come, until it has none
// and none is waiting.
func (d *Download) run(ctx context.Context, next func() (job, bool, error)) error {
	waiting, count, bytes := map[cid.Cid][]job{}, 0, 0
	weight := func(j job) int { return int(min(max(j.size, 1), unixfs.MaxBlock)) }
	for ctx.Err() == nil {
		if count < maxWaiting && bytes < d.Window {
			j, ok, err := next()
			if ok && err == nil {
				var done bool
				if done, err = d.tryLocally(j); !done {
					d.Source.Want(j.cid, weight(j))
					waiting[j.cid], count, bytes = append(waiting[j.cid], j), count+1, bytes+weight(j)
				}
			}
			if err != nil || !ok && count == 0 {
				return err
			} else if ok {
				continue
			}
		}
		block, err := d.Source.Next(ctx)
		if err != nil {
			return err
		}
		d.progress.Received += int64(len(block.RawData()))
		d.keepRecent(block.Cid(), block.RawData())
		for _, j := range waiting[block.Cid()] {
			if count, bytes = count-1, bytes-weight(j); err == nil {
				err = j.done(block.RawData(), false)
			}
		}
		delete(waiting, block.Cid())
		if err = cmp.Or(err, d.Changed(d.progress)); err != nil {
			return err
		}
	}
	return context.Cause(ctx)
}

func (d *Download) tryLocally(j job) (done bool, err error) {
	var block []byte
	if j.have != nil {
		block = j.have()
	}
	inPlace := block != nil
	if !inPlace {
		block = d.local(j.cid)
	}
	if block == nil {
		return false, nil
	}
	return true, cmp.Or(j.done(block, inPlace), d.Changed(d.progress))
}

func (d *Download) local(c cid.Cid) []byte {
	if c.Prefix().MhType == multihash.IDENTITY { // the block is in the CID
		hash, _ := multihash.Decode(c.Hash())
		return append([]byte{}, hash.Digest...)
	}
	if unixfs.Matches(c, nil) { // some servers cannot send an empty block
		return []byte{}
	}
	if d.recent != nil {
		if block, ok := d.recent.Get(c); ok {
			return block
		}
	}
	if block := d.scratch.get(c); block != nil {
		return block
	}
	return d.Local(c)
}

func (d *Download) keepRecent(c cid.Cid, block []byte) {
	const overhead = 256
	if d.recent == nil {
		d.recent, _ = simplelru.NewLRU(math.MaxInt, func(_ cid.Cid, block []byte) { d.recentBytes -= len(block) + overhead })
	}
	if !d.recent.Contains(c) {
		d.recent.Add(c, block)
		d.recentBytes += len(block) + overhead
	}
	for d.recentBytes > recentBytes {
		d.recent.RemoveOldest()
	}
}

// get returns one block.
func (d *Download) get(ctx context.Context, c cid.Cid) (block []byte, err error) {
	asked := false
	err = d.run(ctx, func() (job, bool, error) {
		first := !asked
		asked = true
		return job{cid: c, done: func(b []byte, _ bool) error {
			block = b
			return nil
		}}, first, nil
	})
	return block, err
}

// Resolve returns the CID at a path of names under root, or a *MissingError.
func (d *Download) Resolve(ctx context.Context, root cid.Cid, names []string) (cid.Cid, error) {
	c, err := root, unixfs.CheckCID(root)
	for i := 0; i < len(names) && err == nil; i++ {
		c, err = unixfs.Find(ctx, c, names[i], func(c cid.Cid) ([]byte, error) { return d.get(ctx, c) })
		if errors.Is(err, fs.ErrNotExist) {
			err = &MissingError{root, strings.Join(names[:i+1], "/")}
		}
	}
	return c, err
}

// MissingError says that some content has nothing at a path.
type MissingError struct {
	Root cid.Cid
	Path string
}

func (e *MissingError) Error() string { return fmt.Sprintf("%s has nothing at %q", e.Root, e.Path) }
