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
	"syscall"

	"github.com/ipfs/go-cid"
	"github.com/multiformats/go-multihash"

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

// Block returns a block's bytes, if it is shared and its file still has them.
func (c *Catalog) Block(block cid.Cid) (data []byte, found bool, err error) {
	found, err = c.find(block, func(s Share, p *pb.Piece) bool {
		block, err := read(s.Path, p)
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

// read returns the block of a piece. Whatever a path has come to lead to, the hash
// lets out nothing but what was shared.
func read(share string, p *pb.Piece) ([]byte, error) {
	if p.GetFile() == nil {
		return p.GetHead(), nil
	}
	name := pathOf(share, p.GetFile())
	if _, err := look(name, p.GetFile()); err != nil || len(p.GetFile().GetLink()) > 0 {
		return p.GetHead(), err
	}
	file, err := os.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0) // in case it has just become a pipe
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data := make([]byte, len(p.GetHead())+int(p.GetLength())+len(p.GetTail()))
	content := data[copy(data, p.GetHead()):][:p.GetLength()]
	copy(data[len(data)-len(p.GetTail()):], p.GetTail())
	if _, err := file.ReadAt(content, p.GetOffset()); err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	hash, err := multihash.Decode(p.GetHash())
	if err != nil {
		return nil, err
	}
	if sum, err := multihash.Sum(data, hash.Code, hash.Length); err != nil || !bytes.Equal(sum, p.GetHash()) {
		return nil, errChanged
	}
	return data, nil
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
		if _, err := read(s.Path, s.spoiled); err != nil {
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
	var last []byte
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
			_, err = read(share, p)
		}
		if err != nil {
			return p, false, err
		}
	}
	return nil, touched, nil
}
