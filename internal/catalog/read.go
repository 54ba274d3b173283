package catalog

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/cespare/xxhash/v2"
	"github.com/ipfs/go-cid"

	"github.com/ringkad/ringkad/protocol/pb"
)

var errChanged = errors.New("has changed")

// find visits the places of a block in shares that are being served, until one will do.
func (c *Catalog) find(block cid.Cid, visit func(Share, *pb.Piece) bool) (found bool, err error) {
	err = each(c.blocks.Section(string(block.Hash())), func(id string, p *pb.Piece) error {
		if s, ok := c.share(id); ok && s.Problem == "" && visit(s, p) {
			found = true
			return errEnough
		}
		return nil
	})
	return found, err
}

// Size returns the size of a block, if it is shared.
func (c *Catalog) Size(block cid.Cid) (size int, found bool, err error) {
	found, err = c.find(block, func(_ Share, p *pb.Piece) bool {
		size = len(p.GetHead()) + int(p.GetLength()) + len(p.GetTail())
		return true
	})
	return size, found, err
}

// AppendBlock appends a block's bytes to b, if it is shared and its file still has them.
func (c *Catalog) AppendBlock(b []byte, block cid.Cid) (data []byte, found bool, err error) {
	found, err = c.find(block, func(s Share, p *pb.Piece) bool {
		block, err := read(b, s.Path, p)
		if err != nil {
			c.judge(s.ID, p, err)
			c.spoiled()
			return false
		}
		data = block
		return true
	})
	return data, found, err
}

func pathOf(share string, f *pb.File) string {
	return filepath.Join(share, filepath.FromSlash(string(f.GetPath())))
}

// read appends the block of a piece to b. Whatever a path has come to lead to, the checksum
// lets out nothing but what was shared. SHA-256 would cost six times as much, and
// is the receiver's to check.
func read(b []byte, share string, p *pb.Piece) ([]byte, error) {
	if p.GetFile() == nil {
		return append(b, p.GetHead()...), nil
	}
	name := pathOf(share, p.GetFile())
	if _, err := look(name, p.GetFile()); err != nil || len(p.GetFile().GetLink()) > 0 {
		return append(b, p.GetHead()...), err
	}
	file, err := os.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0) // in case it has just become a pipe
	if err != nil {
		return nil, err
	}
	defer file.Close()
	b = append(b, p.GetHead()...)
	data := slices.Grow(b, int(p.GetLength()))[:len(b)+int(p.GetLength())]
	content := data[len(b):]
	if _, err := file.ReadAt(content, p.GetOffset()); errors.Is(err, io.EOF) {
		return nil, errChanged
	} else if err != nil {
		return nil, err
	}
	if xxhash.Sum64(content) != p.GetChecksum() {
		return nil, errChanged
	}
	return append(data, p.GetTail()...), nil
}

// look checks all that it can without reading, and returns when the file was modified.
func look(name string, f *pb.File) (modified int64, err error) {
	info, err := os.Lstat(name)
	if err != nil {
		return 0, err
	}
	if len(f.GetLink()) > 0 {
		if target, err := os.Readlink(name); err != nil || target != string(f.GetLink()) {
			return 0, errChanged
		}
		return f.GetModified(), nil
	}
	if !info.Mode().IsRegular() || info.Size() != f.GetSize() {
		return 0, errChanged
	}
	return info.ModTime().UnixNano(), nil
}

// judge records what reading a share's piece came to. Nil is that all are well.
func (c *Catalog) judge(id string, p *pb.Piece, cause error) {
	c.changing.Lock()
	defer c.changing.Unlock()
	s, ok := c.share(id)
	before := s.Problem
	if s.Problem, s.spoiled = "", nil; cause != nil {
		s.Problem, s.spoiled = describe(pathOf(s.Path, p.GetFile()), cause), p
	}
	if ok && s.Problem != before {
		_ = c.save(s) // after a restart it would be found again
	}
}

func describe(name string, cause error) string {
	switch failure, isPath := errors.AsType[*fs.PathError](cause); {
	case errors.Is(cause, fs.ErrNotExist):
		return fmt.Sprintf("%q is gone", name)
	case isPath:
		return fmt.Sprintf("%q cannot be read: %v", name, failure.Err)
	}
	return fmt.Sprintf("%q %v", name, cause)
}

// Check looks at a share's files, and starts or stops serving it. It reads only
// those whose time has changed, and the piece that was last found bad.
func (c *Catalog) Check(ctx context.Context, id string) error {
	s, ok := c.share(id)
	if !ok {
		return nil
	}
	if s.spoiled != nil {
		if _, err := read(nil, s.Path, s.spoiled); err != nil {
			c.judge(id, s.spoiled, err)
			return nil
		}
	}
	var bad *pb.Piece
	var cause error
	pages := c.pages.Section(id)
	err := each(pages, func(number string, page *pb.Pieces) error {
		var touched bool
		if bad, touched, cause = checkPage(s.Path, page); cause != nil {
			return errEnough
		}
		c.changing.Lock()
		defer c.changing.Unlock()
		if _, still := c.share(id); touched && still {
			_ = pages.Put(number, marshal(page)) // it only saves reading them again
		}
		return ctx.Err()
	})
	// A block may have been found bad meanwhile, by its bytes alone.
	if err == nil && (cause != nil || s.spoiled != nil) {
		c.judge(id, bad, cause)
	}
	return err
}

// checkPage brings up to date the times of files that were only touched.
func checkPage(share string, page *pb.Pieces) (bad *pb.Piece, touched bool, err error) {
	var last, buffer []byte
	var modified int64
	for _, p := range page.GetPieces() {
		f := p.GetFile()
		if f == nil {
			continue
		}
		if !bytes.Equal(f.GetPath(), last) {
			last = f.GetPath()
			modified, err = look(pathOf(share, f), f)
		}
		if err == nil && modified != f.GetModified() {
			f.Modified, touched = modified, true
			buffer, err = read(buffer[:0], share, p)
		}
		if err != nil {
			return p, false, err
		}
	}
	return nil, touched, nil
}
