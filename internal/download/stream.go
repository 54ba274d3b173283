package download

import (
	"context"
	"errors"
	"io"

	"github.com/ipfs/go-cid"

	"github.com/ringkad/ringkad/internal/unixfs"
)

// ErrNotAFile means that a folder or a symlink was asked for as a stream of bytes.
var ErrNotAFile = errors.New("it is a folder or a symlink, not a file")

// Stream writes a file's bytes to w, in order. Changed is told the total first.
func (d *Download) Stream(ctx context.Context, root cid.Cid, w io.Writer) error {
	block, err := d.get(ctx, root)
	if err != nil {
		return err
	}
	n, err := unixfs.Decode(root, block)
	switch {
	case err != nil:
		return err
	case n.Kind != unixfs.File:
		return ErrNotAFile
	case n.Size > d.Limits.Bytes:
		return d.tooLarge()
	}
	d.progress.Total, d.progress.Files = n.Size, 1
	if err := d.Changed(d.progress); err != nil {
		return err
	}
	out, c := &sequence{to: w, early: map[int64][]byte{}}, &contents{Download: d, ordered: true}
	c.add(&item{cid: root, size: n.Size}, ".", out)
	return d.run(ctx, func() (job, bool, error) {
		// What is early waits in memory, so nothing is asked for far ahead.
		if len(c.stack) == 0 || c.stack[len(c.stack)-1].offset >= out.written+int64(d.Window) {
			return job{}, false, nil
		}
		return c.pop(), true, nil
	})
}

// sequence puts a file's pieces in order.
type sequence struct {
	to      io.Writer
	written int64
	early   map[int64][]byte // by offset
}

func (*sequence) existing(int64, int64) []byte { return nil }
func (*sequence) close(int64) error            { return nil }

func (s *sequence) write(offset int64, data []byte) error {
	for s.early[offset] = data; s.early[s.written] != nil; {
		data := s.early[s.written]
		delete(s.early, s.written)
		if _, err := s.to.Write(data); err != nil {
			return err
		}
		s.written += int64(len(data))
	}
	return nil
}
