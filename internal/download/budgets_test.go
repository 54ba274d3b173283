package download

import (
	"errors"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ipfs/boxo/ipld/merkledag"
	format "github.com/ipfs/boxo/ipld/unixfs"
	formatpb "github.com/ipfs/boxo/ipld/unixfs/pb"
	"github.com/ipfs/go-cid"
	ipld "github.com/ipfs/go-ipld-format"

	"github.com/ringkad/ringkad/internal/unixfs"
	"github.com/ringkad/ringkad/storage"
)

// dag holds blocks that need no network.
type dag struct {
	t      *testing.T
	blocks map[cid.Cid][]byte
}

func newDAG(t *testing.T) dag { return dag{t, map[cid.Cid][]byte{}} }

// add names a block by a label, since hashing would be most of a test's time.
func (g dag) add(label string, kind formatpb.Data_DataType, data []byte, links ...unixfs.Link) cid.Cid {
	inner, outer := format.NewFSNode(kind), &merkledag.ProtoNode{}
	inner.SetData(data)
	var outerLinks []*ipld.Link
	for _, link := range links {
		if outerLinks = append(outerLinks, &ipld.Link{Name: link.Name, Cid: link.CID}); kind == format.TFile {
			inner.AddBlockSize(uint64(link.Size))
		}
	}
	wrapped, err := inner.GetBytes()
	outer.SetData(wrapped)
	if err := errors.Join(err, outer.SetLinks(outerLinks)); err != nil {
		g.t.Fatal(err)
	}
	raw, _ := blockOf(label)
	c := cid.NewCidV1(cid.DagProtobuf, raw.Hash())
	if g.blocks[c], err = outer.Marshal(); err != nil {
		g.t.Fatal(err)
	}
	return c
}

func (g dag) download() *Download {
	return &Download{
		Local: func(c cid.Cid) []byte { return g.blocks[c] }, Changed: func(Progress) error { return nil },
		Limits: Limits{Bytes: math.MaxInt64, Files: 1000}, Window: DefaultWindow,
	}
}

func refusedFor(err error, reason string) bool {
	return errors.Is(err, unixfs.ErrRefused) && strings.Contains(err.Error(), reason)
}

func TestBlocksAtAndPastWhatTheSizeAllows(t *testing.T) {
	const files, size, perPart = 2, 64 << 10, 1000
	const allowed = 100_000 + files + size/256
	save := func(blocks int) error {
		g := newDAG(t)
		empty, _ := blockOf("")
		nothing := []unixfs.Link{{CID: empty}}
		part := unixfs.Link{CID: g.add("part", format.TFile, nil, slices.Repeat(nothing, perPart-1)...)}
		below := blocks - files // each file has a first block
		parts := append(slices.Repeat([]unixfs.Link{part}, below/perPart), slices.Repeat(nothing, below%perPart)...)
		file := g.add("file", format.TFile, make([]byte, size), parts...)
		root := g.add("root", format.TDirectory, nil, unixfs.Link{Name: "a", CID: file}, unixfs.Link{Name: "b", CID: empty})
		return g.download().Save(t.Context(), root, Destination{Path: filepath.Join(t.TempDir(), "out")})
	}
	if at, past := save(allowed), save(allowed+1); at != nil || !refusedFor(past, "too many blocks") {
		t.Fatalf("%v at the limit, %v past it", at, past)
	}
}

func TestStructureAtAndPastWhatTheSizeAllows(t *testing.T) {
	const entries, size = 2, 4000
	const allowed = 32<<20 + 512*entries + size/4
	g, padding := newDAG(t), make([]byte, allowed)
	pad := func(bytes int) cid.Cid { return g.add("padded", format.TDirectory, padding[:bytes]) }
	// The last entry is read first, so the file's size counts by the time of the padding.
	const sample = 2 << 20 // its length takes as many bytes to write as the limit's
	root := g.add("root", format.TDirectory, nil,
		unixfs.Link{Name: "a", CID: pad(sample)}, unixfs.Link{Name: "b", CID: g.add("file", format.TFile, make([]byte, size))})
	framing := -sample - size
	for _, block := range g.blocks {
		framing += len(block)
	}
	list := func(structure int) error {
		pad(structure - framing)
		_, err := g.download().List(t.Context(), root)
		return err
	}
	if at, past := list(allowed), list(allowed+1); at != nil || !refusedFor(past, "padding") {
		t.Fatalf("%v at the limit, %v past it", at, past)
	}
}

func TestContentMustLeave64MiBOfTheDisk(t *testing.T) {
	const margin, votes = 64 << 20, 15
	root, _ := blockOf("content")
	s, err := openStage(filepath.Join(t.TempDir(), "out"), root)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = s.close(false) }()
	free := func() int64 {
		bytes, err := storage.FreeBytes(s.dir)
		if err != nil || bytes <= margin {
			t.Fatalf("the disk has %d bytes free: %v", bytes, err)
		}
		return bytes
	}
	// Others write to the disk too. A try counts if the free space is the same before
	// and after, and the majority decides, since it may have changed and changed back.
	admits := func(over int64) bool {
		admitted := 0
		for tries, counted := 0, 0; counted < votes; tries++ {
			if tries == 100_000 {
				t.Skip("the disk's free space never holds still")
			}
			before := free()
			err := newDAG(t).download().admit(&item{size: before - margin + over}, s)
			if err != nil && !strings.Contains(err.Error(), "64 MiB to spare") {
				t.Fatal(err)
			}
			if free() == before {
				if counted++; err == nil {
					admitted++
				}
			}
		}
		return admitted > votes/2
	}
	if at, past := admits(0), admits(1); !at || past {
		t.Fatalf("admitted: %t at the limit, %t past it", at, past)
	}
}
