package unixfs

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"runtime"
	"sync"
	"syscall"

	"github.com/cespare/xxhash/v2"
	"github.com/ipfs/boxo/ipld/merkledag"
	"github.com/ipfs/boxo/ipld/unixfs"
	"github.com/ipfs/go-cid"
	ipld "github.com/ipfs/go-ipld-format"
	"github.com/libp2p/go-libp2p/core/crypto"
	"github.com/multiformats/go-multihash"

	"github.com/ringkad/ringkad/protocol/pb"
)

const (
	maxHashers = 8
	// chunksAtOnce are hashed between two reports of progress.
	chunksAtOnce = 32
	// keyFileBytes is the size of a peer's identity, and of what "peer key new" writes.
	keyFileBytes = 68
)

// fileImport lays one file out as boxo's balanced importer does. That one hashes a
// chunk at a time, and allocates each.
type fileImport struct {
	*importing
	file   *os.File
	about  *pb.File
	hashed []*pb.Piece // the next chunks
}

func (i *importing) regular(name, within string, before fs.FileInfo) (*ipld.Link, error) {
	file, err := os.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	// It may have been swapped for a symlink since we looked.
	if opened, err := file.Stat(); err != nil || !os.SameFile(before, opened) {
		return nil, cmp.Or(err, changed(name))
	}
	i.count.Files++
	f := &fileImport{importing: i, file: file, about: &pb.File{Path: []byte(within), Size: before.Size(), Modified: before.ModTime().UnixNano()}}
	span := int64(chunkBytes)
	for span < before.Size() {
		span *= linksPerNode
	}
	link, err := f.tree(0, span)
	if err != nil {
		return nil, err
	}
	if after, err := file.Stat(); err != nil || after.Size() != before.Size() || !after.ModTime().Equal(before.ModTime()) {
		return nil, cmp.Or(err, changed(name))
	}
	return link, nil
}

func changed(name string) error {
	return fmt.Errorf("%q changed while it was being read; share it once it is at rest", name)
}

// tree returns the link to as much of a span as the file has.
func (f *fileImport) tree(offset, span int64) (*ipld.Link, error) {
	if span == chunkBytes {
		return f.chunk(offset)
	}
	inner, part := unixfs.NewFSNode(unixfs.TFile), span/linksPerNode
	var links []*ipld.Link
	for end := min(offset+span, f.about.GetSize()); offset < end; offset += part {
		link, err := f.tree(offset, part)
		if err != nil {
			return nil, err
		}
		links = append(links, link)
		inner.AddBlockSize(uint64(min(part, end-offset)))
	}
	data, err := inner.GetBytes()
	n := merkledag.NodeWithData(data)
	if err := errors.Join(err, n.SetCidBuilder(builder()), n.SetLinks(links)); err != nil {
		return nil, err
	} else if err := f.Add(f.ctx, n); err != nil {
		return nil, err
	}
	return ipld.MakeLink(n)
}

// chunk must be called in order.
func (f *fileImport) chunk(offset int64) (*ipld.Link, error) {
	if len(f.hashed) == 0 {
		if err := f.hashFrom(offset); err != nil {
			return nil, err
		}
	}
	p := f.hashed[0]
	f.hashed = f.hashed[1:]
	return &ipld.Link{Cid: cid.NewCidV1(cid.Raw, p.GetHash()), Size: uint64(p.GetLength())}, f.add(p)
}

func (f *fileImport) hashFrom(offset int64) error {
	for size := f.about.GetSize(); len(f.hashed) == 0 || len(f.hashed) < chunksAtOnce && offset < size; offset += chunkBytes {
		f.hashed = append(f.hashed, &pb.Piece{File: f.about, Offset: offset, Length: min(chunkBytes, size-offset)})
	}
	hashers := min(len(f.hashed), runtime.GOMAXPROCS(0), maxHashers)
	for len(f.buffers) < hashers {
		f.buffers = append(f.buffers, make([]byte, chunkBytes))
	}
	errs := make([]error, hashers)
	work := func(h int) {
		for i := h; i < len(f.hashed) && errs[h] == nil; i += hashers {
			errs[h] = f.hash(f.hashed[i], f.buffers[h])
		}
	}
	var others sync.WaitGroup
	for h := 1; h < hashers; h++ {
		others.Go(func() { work(h) })
	}
	work(0)
	others.Wait()
	return cmp.Or(errs...)
}

func (f *fileImport) hash(p *pb.Piece, buffer []byte) error {
	data := buffer[:p.GetLength()]
	_, err := f.file.ReadAt(data, p.GetOffset())
	if errors.Is(err, io.EOF) {
		return changed(f.file.Name())
	} else if err != nil {
		return err
	}
	if f.about.GetSize() == keyFileBytes {
		if _, err := crypto.UnmarshalPrivateKey(data); err == nil {
			return fmt.Errorf("%w %q: it is a private key; move it elsewhere", ErrUnshareable, f.file.Name())
		}
	}
	p.Checksum = xxhash.Sum64(data)
	p.Hash, err = multihash.Sum(data, multihash.SHA2_256, -1)
	return err
}
