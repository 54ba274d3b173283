package unixfs

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/ipfs/boxo/ipld/merkledag"
	"github.com/ipfs/boxo/ipld/unixfs"
	"github.com/ipfs/boxo/ipld/unixfs/hamt"
	"github.com/ipfs/go-cid"
	ipld "github.com/ipfs/go-ipld-format"
	"github.com/multiformats/go-multihash"

	"github.com/ringkad/ringkad/protocol/pb"
)

// The profile unixfs-v1-2025. boxo's own way to choose it changes the whole process.
const (
	chunkBytes   = 1 << 20
	linksPerNode = 1024
	shardAbove   = 256 << 10 // bytes in a folder's block
	shardWidth   = 256
)

func builder() cid.Builder {
	return cid.V1Builder{Codec: cid.DagProtobuf, MhType: multihash.SHA2_256}
}

// ErrUnshareable marks what is in the way of sharing a path, however often it is tried.
var ErrUnshareable = errors.New("cannot share")

// Importer works out the blocks of a file or folder.
type Importer struct {
	// Hidden takes in the names that start with a dot.
	Hidden bool
	// Private, if set, is a folder that must not be shared by accident.
	Private fs.FileInfo
	// Add is given each block, children first.
	Add func(*pb.Piece) error
	// Progress is told the count so far, after each block.
	Progress func(Count)
}

// Count is how much a file or folder has.
type Count struct {
	Files  int64 // symlinks too
	Bytes  int64
	Hidden int64 // names that were left out; a folder counts once
}

// Import returns the CID of the given absolute path.
func (i Importer) Import(ctx context.Context, root string) (cid.Cid, Count, error) {
	run := &importing{Importer: i, ctx: ctx, root: root}
	link, err := run.link(".", 0)
	if err != nil {
		return cid.Undef, Count{}, err
	}
	return link.Cid, run.count, nil
}

// importing is one run. To boxo it is the DAG service, of which it uses only Add.
type importing struct {
	ipld.DAGService
	Importer
	ctx     context.Context
	root    string
	count   Count
	buffers [][]byte // one for each goroutine that hashes
}

// Add takes a block that is no range of a file.
func (i *importing) Add(_ context.Context, n ipld.Node) error {
	return i.add(&pb.Piece{Hash: n.Cid().Hash(), Head: n.RawData()})
}

func (i *importing) add(p *pb.Piece) error {
	i.count.Bytes += p.GetLength()
	i.Progress(i.count)
	return cmp.Or(i.ctx.Err(), i.Importer.Add(p))
}

func (i *importing) link(within string, depth int) (*ipld.Link, error) {
	name := filepath.Join(i.root, filepath.FromSlash(within))
	info, err := os.Lstat(name)
	var n ipld.Node
	switch {
	case err != nil:
	case depth > MaxDepth:
		err = fmt.Errorf("%w %q: it is more than %d folders deep", ErrUnshareable, name, MaxDepth)
	case info.IsDir() && i.Private != nil && os.SameFile(info, i.Private):
		err = fmt.Errorf("%w %q: it is the peer's data folder, which holds its private key", ErrUnshareable, name)
	case info.IsDir():
		n, err = i.folder(name, within, depth)
	case info.Mode().IsRegular():
		return i.regular(name, within, info)
	case info.Mode()&fs.ModeSymlink != 0:
		n, err = i.symlink(name, within)
	default:
		err = fmt.Errorf("%w %q: it is not a file, a folder or a symlink", ErrUnshareable, name)
	}
	if err != nil {
		return nil, err
	}
	return ipld.MakeLink(n)
}

func (i *importing) symlink(name, within string) (ipld.Node, error) {
	target, err := os.Readlink(name)
	if err != nil {
		return nil, err
	}
	data, err := unixfs.SymlinkData(target)
	n := merkledag.NodeWithData(data)
	i.count.Files++
	if err := cmp.Or(err, n.SetCidBuilder(builder())); err != nil {
		return nil, err
	}
	return n, i.add(&pb.Piece{Hash: n.Cid().Hash(), Head: n.RawData(), File: &pb.File{Path: []byte(within), Link: []byte(target)}})
}

// folder does without boxo's Directory, which takes time in the square of the entries.
func (i *importing) folder(name, within string, depth int) (ipld.Node, error) {
	entries, err := os.ReadDir(name)
	if err != nil {
		return nil, err
	}
	var links []*ipld.Link
	for _, entry := range entries {
		if !i.Hidden && strings.HasPrefix(entry.Name(), ".") {
			i.count.Hidden++
			continue
		}
		link, err := i.link(path.Join(within, entry.Name()), depth+1)
		if err != nil {
			return nil, err
		}
		link.Name, links = entry.Name(), append(links, link)
	}
	n := unixfs.EmptyDirNode()
	// A link takes more than its CID, so a long list needs no encoding to be too long.
	if len(links) <= shardAbove/sha256.Size {
		if err := errors.Join(n.SetCidBuilder(builder()), n.SetLinks(links)); err != nil {
			return nil, err
		} else if len(n.RawData()) <= shardAbove {
			return n, i.Add(i.ctx, n)
		}
	}
	return i.shard(links)
}

func (i *importing) shard(links []*ipld.Link) (ipld.Node, error) {
	shard, err := hamt.NewShard(i, shardWidth)
	if err != nil {
		return nil, err
	}
	shard.SetCidBuilder(builder())
	for _, link := range links {
		if err := shard.SetLink(i.ctx, link.Name, link); err != nil {
			return nil, err
		}
	}
	return shard.Node()
}
