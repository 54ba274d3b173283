package download

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/cespare/xxhash/v2"
	"github.com/ipfs/go-cid"

	"github.com/ringkad/ringkad/internal/unixfs"
	"github.com/ringkad/ringkad/protocol/pb"
)

const (
	// Beyond freePieces, and one for each file, a block must bring bytesPerPiece on
	// average. That ends a DAG which expands into work rather than bytes.
	freePieces, bytesPerPiece = 100_000, 256
	// maxPending is ample for an honest file, where each level adds a thousand.
	maxPending = 500_000
	// unknown is the size of a file that is one raw block, until that has come.
	unknown = -1
)

// output is where one file's bytes go, in any order.
type output interface {
	// existing returns what an earlier try left in a range, or nil. For an unknown
	// size the range is the whole file.
	existing(offset, size int64) []byte
	write(offset int64, data []byte) error
	close(size int64) error
}

// file is one that is being written.
type file struct {
	output
	path    string // within the content
	size    int64
	claimed int64 // the size that was counted in the total
	pending int   // pieces
}

// piece is a block of a file that is yet to be placed.
type piece struct {
	cid          cid.Cid
	file         *file
	offset, size int64
	level        int
}

// contents places the blocks of files.
type contents struct {
	*Download
	index  func(*pb.Piece) error // nil unless the result is to be shared
	stack  []piece               // the next is last
	placed int64
	// ordered has the pieces of the one file asked for from front to back.
	ordered bool
}

func (c *contents) add(it *item, path string, out output) {
	f := &file{output: out, path: path, size: it.size, claimed: it.size, pending: 1}
	if it.cid.Type() == cid.Raw {
		f.size = unknown
	}
	c.stack = append(c.stack, piece{cid: it.cid, file: f, size: f.size})
}

func (c *contents) pop() job {
	p := c.stack[len(c.stack)-1]
	c.stack = c.stack[:len(c.stack)-1]
	j := job{cid: p.cid, size: p.size, done: func(block []byte, inPlace bool) error { return c.place(p, block, inPlace) }}
	if p.size == unknown {
		j.size = p.file.claimed
	}
	if p.size <= unixfs.MaxBlock {
		j.have = func() []byte {
			if content := p.file.existing(p.offset, p.size); content != nil {
				return unixfs.Leaf(p.cid, content)
			}
			return nil
		}
	}
	return j
}

func (c *contents) place(p piece, block []byte, inPlace bool) error {
	n, err := unixfs.Decode(p.cid, block)
	if err != nil {
		return err
	}
	f := p.file
	if p.size == unknown {
		f.size, p.size, c.progress.Total = n.Size, n.Size, c.progress.Total+n.Size-f.claimed
	}
	c.placed, c.progress.Bytes = c.placed+1, c.progress.Bytes+int64(len(n.Data))
	switch {
	case n.Kind != unixfs.File || n.Size != p.size:
		return unixfs.Refuse("%s is not the %d bytes of a file that its parent says it is", p.cid, p.size)
	case c.progress.Bytes > c.Limits.Bytes:
		return c.tooLarge()
	case p.level == unixfs.MaxDepth:
		return tooDeep()
	case c.placed > freePieces+c.progress.Files+c.progress.Bytes/bytesPerPiece || len(c.stack) > maxPending:
		return unixfs.Refuse("it is made of too many blocks for its size")
	}
	if !inPlace && len(n.Data) > 0 {
		err = f.write(p.offset, n.Data)
	}
	if len(n.Links) > 0 {
		err = cmp.Or(err, c.setAside(p.cid, block, n, c.progress.Files, c.progress.Total))
		c.expand(p, n)
	}
	if err == nil && c.index != nil {
		err = c.index(locate(p, block, n))
	}
	if f.pending += len(n.Links) - 1; f.pending == 0 && err == nil {
		err = f.close(f.size)
	}
	return err
}

func (c *contents) expand(p piece, n *unixfs.Node) {
	end := p.offset + p.size
	for _, link := range slices.Backward(n.Links) {
		end -= link.Size
		c.stack = append(c.stack, piece{link.CID, p.file, end, link.Size, p.level + 1})
	}
	if c.ordered {
		slices.SortStableFunc(c.stack, func(a, b piece) int { return cmp.Compare(b.offset, a.offset) })
	}
}

// locate describes a block as the range of the file that it wraps.
func locate(p piece, block []byte, n *unixfs.Node) *pb.Piece {
	if len(n.Data) == 0 && p.size > 0 {
		return &pb.Piece{Hash: p.cid.Hash(), Head: block}
	}
	at := bytes.Index(block, n.Data)
	return &pb.Piece{
		Hash: p.cid.Hash(), Head: bytes.Clone(block[:at]), Tail: bytes.Clone(block[at+len(n.Data):]),
		File: &pb.File{Path: []byte(p.file.path), Size: p.file.size}, Offset: p.offset, Length: int64(len(n.Data)), Checksum: xxhash.Sum64(n.Data),
	}
}
