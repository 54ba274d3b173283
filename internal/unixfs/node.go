// Package unixfs turns files into blocks and reads blocks back, in the format of
// IPFS. It stands on boxo, and adds the checks that a stranger's blocks need.
package unixfs

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"math/bits"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ipfs/boxo/ipld/merkledag"
	"github.com/ipfs/boxo/ipld/unixfs"
	"github.com/ipfs/boxo/ipld/unixfs/hamt"
	"github.com/ipfs/boxo/verifcid"
	"github.com/ipfs/go-cid"
	ipld "github.com/ipfs/go-ipld-format"
)

const (
	// MaxDepth bounds folders within folders, and the levels of one file or sharded folder.
	MaxDepth = 128
	// MaxBlock is the largest block that Bitswap carries.
	MaxBlock = 2 << 20

	maxName, maxTarget = 255, 4095
	maxFanout          = 1024
)

// ErrRefused marks content that is malformed, unsafe or past a limit.
var ErrRefused = errors.New("the content is refused")

// Refuse returns an ErrRefused with its reason.
func Refuse(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrRefused, fmt.Sprintf(format, args...))
}

// Kind says what a node is.
type Kind uint8

// The kinds of node.
const (
	File Kind = iota
	Folder
	Symlink
)

// Node is a decoded block, whose sizes add up and whose names are safe.
type Node struct {
	Kind Kind
	// Data is the first bytes of a file, or a symlink's target.
	Data []byte
	Size int64 // of the file that starts here
	// Links are the rest of a file in order, or a folder's entries.
	Links []Link
	// Sharded says that the folder is a hash table. Shards have more of its entries.
	Sharded bool
	Shards  []cid.Cid
}

// Link leads to another block.
type Link struct {
	CID  cid.Cid
	Name string // in a folder
	// Size is exact within a file. In a folder it is a claim, and counts overhead.
	Size int64
}

// CheckCID returns an error for a CID that cannot be of a file or folder, or whose
// hash proves nothing.
func CheckCID(c cid.Cid) error {
	if !c.Defined() {
		return Refuse("a CID is undefined")
	} else if c.Type() != cid.Raw && c.Type() != cid.DagProtobuf {
		return Refuse("%s is not a file or a folder: its codec is %#x", c, c.Type())
	}
	if err := verifcid.ValidateCid(verifcid.DefaultAllowlist, c); err != nil {
		return Refuse("%s: %v", c, err)
	}
	return nil
}

// Decode reads the block of c. Its hash is the caller's to check.
func Decode(c cid.Cid, block []byte) (*Node, error) {
	if c.Type() == cid.Raw {
		return &Node{Data: block, Size: int64(len(block))}, nil
	}
	outer, err := merkledag.DecodeProtobuf(block)
	if err != nil {
		return nil, Refuse("%s is malformed: %v", c, err)
	}
	inner, err := unixfs.FSNodeFromBytes(outer.Data())
	if err != nil {
		return nil, Refuse("%s is not a file or a folder: %v", c, err)
	}
	links := outer.Links()
	for _, link := range links {
		if err := CheckCID(link.Cid); err != nil {
			return nil, err
		}
	}
	switch inner.Type() {
	case unixfs.TFile, unixfs.TRaw:
		return decodeFile(c, inner, links)
	case unixfs.TDirectory:
		return decodeFolder(links, 0)
	case unixfs.THAMTShard:
		if fanout := inner.Fanout(); fanout < 2 || fanout > maxFanout || bits.OnesCount64(fanout) != 1 {
			return nil, Refuse("%s has a fanout of %d", c, fanout)
		}
		return decodeFolder(links, len(fmt.Sprintf("%X", inner.Fanout()-1)))
	case unixfs.TSymlink:
		if target := string(inner.Data()); target == "" || len(target) > maxTarget || strings.Contains(target, "\x00") {
			return nil, Refuse("%s is a symlink to %.80q", c, target)
		}
		return &Node{Kind: Symlink, Data: inner.Data()}, nil
	default:
		return nil, Refuse("%s is of the unknown type %d", c, inner.Type())
	}
}

func decodeFile(c cid.Cid, inner *unixfs.FSNode, links []*ipld.Link) (*Node, error) {
	n, sizes := &Node{Data: inner.Data(), Size: int64(len(inner.Data()))}, inner.BlockSizes()
	if len(sizes) != len(links) {
		return nil, Refuse("%s has %d parts and %d sizes", c, len(links), len(sizes))
	}
	for i, link := range links {
		if sizes[i] > uint64(math.MaxInt64-n.Size) {
			return nil, Refuse("%s is larger than any file", c)
		}
		n.Links, n.Size = append(n.Links, Link{CID: link.Cid, Size: int64(sizes[i])}), n.Size+int64(sizes[i])
	}
	return n, nil
}

// decodeFolder takes the length of the slot number that starts each name in a shard.
func decodeFolder(links []*ipld.Link, slot int) (*Node, error) {
	n := &Node{Kind: Folder, Sharded: slot > 0}
	for _, link := range links {
		name := link.Name[min(slot, len(link.Name)):]
		switch {
		case n.Sharded && len(link.Name) == slot:
			n.Shards = append(n.Shards, link.Cid)
		case name == "." || len(name) > maxName || strings.ContainsAny(name, "/\x00"+string(filepath.Separator)) || !filepath.IsLocal(name):
			return nil, Refuse("a folder has an entry named %.80q", name)
		default:
			n.Links = append(n.Links, Link{link.Cid, name, int64(min(link.Size, math.MaxInt64))})
		}
	}
	return n, nil
}

// Find returns the entry of a folder with the given name, or fs.ErrNotExist. Of a
// sharded one it gets only the blocks on the way there.
func Find(ctx context.Context, folder cid.Cid, name string, get func(cid.Cid) ([]byte, error)) (cid.Cid, error) {
	blocks := getter{get: get}
	n, outer, err := blocks.decode(folder)
	if err != nil {
		return cid.Undef, err
	}
	if !n.Sharded {
		if i := slices.IndexFunc(n.Links, func(l Link) bool { return n.Kind == Folder && l.Name == name }); i >= 0 {
			return n.Links[i].CID, nil
		}
		return cid.Undef, fs.ErrNotExist
	}
	shard, err := hamt.NewHamtFromDag(blocks, outer)
	if err != nil {
		return cid.Undef, Refuse("%s: %v", folder, err)
	}
	link, err := shard.Find(ctx, name)
	if err != nil {
		return cid.Undef, err
	}
	return link.Cid, nil
}

// getter is a DAG service of which boxo uses only Get.
type getter struct {
	ipld.DAGService
	get func(cid.Cid) ([]byte, error)
}

func (g getter) decode(c cid.Cid) (*Node, ipld.Node, error) {
	block, err := g.get(c)
	if err != nil {
		return nil, nil, err
	}
	n, err := Decode(c, block)
	if err != nil || !n.Sharded {
		return n, nil, err
	}
	outer, err := merkledag.DecodeProtobuf(block)
	return n, outer, err
}

func (g getter) Get(_ context.Context, c cid.Cid) (ipld.Node, error) {
	n, outer, err := g.decode(c)
	if err == nil && !n.Sharded {
		err = Refuse("%s is no part of a sharded folder", c)
	}
	return outer, err
}

// Matches reports whether block has the hash in c.
func Matches(c cid.Cid, block []byte) bool {
	sum, err := c.Prefix().Sum(block)
	return err == nil && sum.Equals(c)
}

// Leaf returns the block of c if it holds exactly the given content, in one of the
// usual wrappings, and otherwise nil.
func Leaf(c cid.Cid, content []byte) []byte {
	if c.Type() == cid.Raw {
		if Matches(c, content) {
			return content
		}
		return nil
	}
	for _, wrapped := range [][]byte{unixfs.FilePBData(content, uint64(len(content))), unixfs.WrapData(content)} {
		if block, err := merkledag.NodeWithData(wrapped).EncodeProtobuf(false); err == nil && Matches(c, block) {
			return block
		}
	}
	return nil
}
