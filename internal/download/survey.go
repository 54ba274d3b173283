package download

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/dustin/go-humanize"
	"github.com/ipfs/go-cid"

	"github.com/ringkad/ringkad/internal/unixfs"
)

// maxPath is Linux's limit, less room for the name of the output.
const maxPath = 3800

// item is a file, folder or symlink. One that occurs many times is one item.
type item struct {
	cid     cid.Cid
	kind    unixfs.Kind
	size    int64 // of a file; for a raw block only a claim
	target  string
	entries []entry // in order of name
	total   *total  // nil until it is worked out
}

type entry struct {
	name string
	*item
}

// total is what an item expands to.
type total struct {
	bytes, files, folders int64
	depth, path           int // the longest
}

// visit is a block that is yet to be read: the first of an item, or a shard of it.
type visit struct {
	cid   cid.Cid
	of    *item
	size  int64
	depth int
	// shards has those of the folder that were seen. It is nil for a first block.
	shards map[cid.Cid]bool
	level  int
}

// survey reads the folders of some content, and the first block of whatever else
// may be one.
type survey struct {
	*Download
	shallow bool // only the top folder
	keep    func(c cid.Cid, block []byte) error
	items   map[cid.Cid]*item
	stack   []visit
	// How many of each have been seen.
	entries, shards, bytes int64
}

// survey gives keep each block that is part of a folder.
func (d *Download) survey(ctx context.Context, root cid.Cid, shallow bool, keep func(cid.Cid, []byte) error) (*item, error) {
	s := &survey{Download: d, shallow: shallow, keep: keep, items: map[cid.Cid]*item{}}
	top := &item{cid: root}
	s.items[root], s.stack = top, []visit{{cid: root, of: top}}
	if err := d.run(ctx, s.next); err != nil {
		return nil, err
	}
	for _, it := range s.items {
		slices.SortFunc(it.entries, func(a, b entry) int { return cmp.Compare(a.name, b.name) })
		for i := 1; i < len(it.entries); i++ {
			if it.entries[i].name == it.entries[i-1].name {
				return nil, unixfs.Refuse("a folder has two entries named %.80q", it.entries[i].name)
			}
		}
	}
	return top, nil
}

func (s *survey) next() (job, bool, error) {
	if len(s.stack) == 0 {
		return job{}, false, nil
	}
	v := s.stack[len(s.stack)-1]
	s.stack = s.stack[:len(s.stack)-1]
	// The size counts all that is below. A large one is of a folder or a chunked
	// file, whose own block is small.
	const usualBlock = 64 << 10
	if v.size > unixfs.MaxBlock {
		v.size = usualBlock
	}
	return job{cid: v.cid, size: v.size, done: func(block []byte, _ bool) error { return s.read(v, block) }}, true, nil
}

func (s *survey) read(v visit, block []byte) error {
	n, err := unixfs.Decode(v.cid, block)
	if err != nil {
		return err
	} else if n.Size > s.Limits.Bytes-s.bytes && !s.shallow {
		return s.tooLarge()
	}
	s.bytes += min(n.Size, math.MaxInt64-s.bytes)
	if err := s.setAside(v.cid, block, n, s.entries, s.bytes); err != nil {
		return err
	}
	if v.shards != nil && !n.Sharded {
		return unixfs.Refuse("%s is no part of a sharded folder", v.cid)
	}
	switch v.of.kind, v.of.size = n.Kind, n.Size; {
	case n.Kind == unixfs.Symlink:
		v.of.target = string(n.Data)
		fallthrough
	case n.Kind == unixfs.File || s.shallow && v.depth > 0:
		return nil
	case v.depth == unixfs.MaxDepth && len(n.Links) > 0 || v.level == unixfs.MaxDepth:
		return tooDeep()
	}
	if s.entries, s.shards = s.entries+int64(len(n.Links)), s.shards+int64(len(n.Shards)); max(s.entries, s.shards) > s.Limits.Files {
		return s.tooMany()
	}
	for _, link := range n.Links {
		v.of.entries = append(v.of.entries, entry{link.Name, s.item(link, v.depth+1)})
	}
	if v.shards == nil && n.Sharded {
		v.shards = map[cid.Cid]bool{}
	}
	for _, shard := range n.Shards {
		if v.shards[shard] {
			return unixfs.Refuse("a sharded folder has the part %s twice", shard)
		}
		v.shards[shard], s.stack = true, append(s.stack, visit{cid: shard, of: v.of, depth: v.depth, shards: v.shards, level: v.level + 1})
	}
	return s.keep(v.cid, block)
}

// item returns the one for a link, and has it read if it is new and may be a folder.
func (s *survey) item(link unixfs.Link, depth int) *item {
	it := s.items[link.CID]
	if it == nil {
		it = &item{cid: link.CID, size: min(link.Size, unixfs.MaxBlock)}
		if s.items[link.CID] = it; link.CID.Type() != cid.Raw {
			s.stack = append(s.stack, visit{cid: link.CID, of: it, size: link.Size, depth: depth})
		}
	}
	return it
}

// setAside keeps a block for later, and for the next try. It refuses content that
// has more structure than so many entries and bytes account for.
func (d *Download) setAside(c cid.Cid, block []byte, n *unixfs.Node, entries, bytes int64) error {
	const free, perEntry, bytesPerByte = 32 << 20, 512, 4
	if d.structure += int64(len(block)); n.Kind == unixfs.File {
		d.structure -= int64(len(n.Data))
	}
	if d.structure > free+perEntry*entries+bytes/bytesPerByte {
		return unixfs.Refuse("its blocks are mostly padding")
	}
	return d.scratch.put(c, block)
}

func tooDeep() error { return unixfs.Refuse("it is more than %d levels deep", unixfs.MaxDepth) }

func (d *Download) tooMany() error {
	return unixfs.Refuse("it has more than the limit of %s files and folders", humanize.Comma(d.Limits.Files))
}

func (d *Download) tooLarge() error {
	return unixfs.Refuse("it is larger than the limit of %s", humanize.IBytes(uint64(d.Limits.Bytes)))
}

// measure takes time in proportion to the distinct items, however often each occurs.
func (d *Download) measure(it *item, depth int) error {
	if it.total != nil {
		return nil
	} else if depth > unixfs.MaxDepth {
		return tooDeep()
	}
	t := &total{bytes: it.size, files: 1}
	if it.kind == unixfs.Folder {
		t.files, t.folders = 0, 1
	}
	for _, e := range it.entries {
		if err := d.measure(e.item, depth+1); err != nil {
			return err
		}
		// Each term is within its limit, and so is each sum so far: nothing overflows.
		if e.total.bytes > d.Limits.Bytes-t.bytes {
			return d.tooLarge()
		} else if e.total.files+e.total.folders-1 > d.Limits.Files-t.files-t.folders {
			return d.tooMany()
		}
		t.bytes, t.files, t.folders = t.bytes+e.total.bytes, t.files+e.total.files, t.folders+e.total.folders
		t.depth, t.path = max(t.depth, e.total.depth+1), max(t.path, e.total.path+1+len(e.name))
	}
	switch it.total = t; {
	case t.bytes > d.Limits.Bytes:
		return d.tooLarge()
	case t.depth > unixfs.MaxDepth:
		return tooDeep()
	case t.path > maxPath:
		return unixfs.Refuse("it has a path of more than %d bytes", maxPath)
	}
	return nil
}

// Entry is a line of a listing.
type Entry struct {
	Name   string
	CID    cid.Cid
	Kind   unixfs.Kind
	Size   int64  // of a file
	Target string // of a symlink
}

// List returns the entries of a folder, in order, or a file as the only one, without a name.
func (d *Download) List(ctx context.Context, root cid.Cid) ([]Entry, error) {
	top, err := d.survey(ctx, root, true, func(cid.Cid, []byte) error { return nil })
	if err != nil {
		return nil, err
	}
	entries := top.entries
	if top.kind != unixfs.Folder {
		entries = []entry{{"", top}}
	}
	list := make([]Entry, len(entries))
	for i, e := range entries {
		list[i] = Entry{e.name, e.cid, e.kind, e.size, e.target}
	}
	return list, nil
}
