package share_test

import (
	"fmt"
	"io"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ipfs/boxo/ipld/merkledag"
	"github.com/ipfs/boxo/ipld/unixfs"
	"github.com/ipfs/go-cid"
	ipld "github.com/ipfs/go-ipld-format"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/ringkad/ringkad/internal/swap"
	"github.com/ringkad/ringkad/node/share"
	"github.com/ringkad/ringkad/testnet"
)

// forge makes any blocks, and serves them.
type forge struct {
	w      *world
	blocks sync.Map // cid.Cid to []byte
}

func (w *world) forge(i int) *forge {
	f := &forge{w: w}
	x := swap.Start(swap.Config{Host: w.Node(i).Host(), Blocks: f})
	w.closers = append(w.closers, x.Close)
	return f
}

func (f *forge) AppendBlock(b []byte, c cid.Cid) ([]byte, bool, error) {
	stored, _ := f.blocks.Load(c)
	block, ok := stored.([]byte)
	return append(b, block...), ok, nil
}

func (f *forge) Size(c cid.Cid) (int, bool, error) {
	block, ok, err := f.AppendBlock(nil, c)
	return len(block), ok, err
}

func (f *forge) add(n ipld.Node) cid.Cid {
	f.blocks.Store(n.Cid(), n.RawData())
	return n.Cid()
}

func (f *forge) raw(content string) cid.Cid { return f.add(merkledag.NewRawNode([]byte(content))) }

// node takes a name and a CID for each link.
func (f *forge) node(data []byte, names []string, children ...cid.Cid) cid.Cid {
	n := merkledag.NodeWithData(data)
	for i, name := range names {
		f.w.ok(n.AddRawLink(name, &ipld.Link{Cid: children[i%len(children)]}))
	}
	return f.add(n)
}

func (f *forge) folder(names []string, children ...cid.Cid) cid.Cid {
	return f.node(unixfs.FolderPBData(), names, children...)
}

// file has count parts, each said to be of the given size.
func (f *forge) file(count int, size uint64, parts ...cid.Cid) cid.Cid {
	inner := unixfs.NewFSNode(unixfs.TFile)
	for range count {
		inner.AddBlockSize(size)
	}
	data, err := inner.GetBytes()
	f.w.ok(err)
	return f.node(data, make([]string, count), parts...)
}

func (f *forge) symlink(target string) cid.Cid {
	data, err := unixfs.SymlinkData(target)
	f.w.ok(err)
	return f.node(data, nil)
}

func nest(depth int, c cid.Cid, wrap func(level int, inner cid.Cid) cid.Cid) cid.Cid {
	for level := range depth {
		c = wrap(level, c)
	}
	return c
}

func TestHostileContentIsRefusedAndWritesNothing(t *testing.T) {
	simulate(t, testnet.Config{Peers: 2}, func(w *world) {
		f := w.forge(0)
		w.write(".", tree{"outside/": ""})
		evil, empty, ten := f.raw("evil"), f.raw(""), strings.Split("0123456789", "")
		named := func(name string) cid.Cid { return f.folder([]string{name}, evil) }
		deep := func(depth int) cid.Cid {
			return nest(depth, evil, func(_ int, c cid.Cid) cid.Cid { return f.folder([]string{"d"}, c) })
		}
		shardData, err := unixfs.HAMTShardData([]byte{3}, 256, 0x22)
		w.ok(err)
		var padded []cid.Cid
		for i := range 17 {
			unknownField := protowire.AppendBytes(protowire.AppendTag(nil, 99, protowire.BytesType), make([]byte, 2*mib-100-i))
			padded = append(padded, f.node(append(unixfs.FilePBData(nil, 0), unknownField...), nil))
		}
		for _, attack := range []struct {
			reason string
			root   cid.Cid
		}{
			{"named", named("..")}, {"named", named(".")}, {"named", named("")}, {"named", named("../outside/x")},
			{"named", named(w.path("outside/x"))}, {"named", named("a\x00b")}, {"named", named(strings.Repeat("x", 256))},
			{"named", f.node(shardData, []string{"00.."}, evil)},
			{"two entries", f.folder([]string{"a", "a"}, evil, empty)},
			{"two entries", f.folder([]string{"a", "a"}, f.symlink(w.path("outside")), named("x"))},
			{"named", f.folder([]string{"a", "a/x"}, f.symlink(w.path("outside")), evil)},
			{"deep", deep(129)},
			{"path of more", nest(20, evil, func(_ int, c cid.Cid) cid.Cid { return f.folder([]string{strings.Repeat("x", 255)}, c) })},
			{"deep", nest(129, evil, func(_ int, c cid.Cid) cid.Cid { return f.file(1, 4, c) })},
			{"limit of 1,000,000 files", nest(30, empty, func(_ int, c cid.Cid) cid.Cid { return f.folder(ten, c) })},
			{"twice", nest(30, f.node(shardData, nil), func(_ int, c cid.Cid) cid.Cid { return f.node(shardData, []string{"00", "01"}, c) })},
			{"limit of 64 GiB", nest(5, evil, func(level int, c cid.Cid) cid.Cid { return f.file(1024, 4<<(10*level), c) })},
			{"too many blocks", nest(5, empty, func(_ int, c cid.Cid) cid.Cid { return f.file(1024, 0, c) })},
			{"too many blocks", nest(2, evil, func(level int, c cid.Cid) cid.Cid { return f.file(1024, 4<<(10*level), c) })},
			{"padding", f.folder(strings.Split("abcdefghijklmnopq", ""), padded...)},
			{"larger than any file", f.file(4, 1<<62, evil)},
			{"parent says", f.file(2, 3, evil)}, {"parent says", f.file(1, 0, named("x"))},
			{"not a file or a folder", f.node([]byte("junk"), nil)},
			{"not a file or a folder", f.folder([]string{"a"}, cid.NewCidV1(cid.DagCBOR, evil.Hash()))},
		} {
			w.ok(w.Node(0).Provide(w.t.Context(), attack.root, true))
			_, err := w.tryFetch(1, attack.root, "out", share.FetchOptions{})
			w.is(err, share.ErrRefused, attack.reason)
			if w.only("outside"); len(w.read("outside")) != 1 {
				w.t.Fatal("it wrote outside")
			}
		}
		w.ok(w.Node(0).Provide(w.t.Context(), deep(128), true))
		w.fetch(1, deep(128), "out", share.FetchOptions{})
	})
}

func TestLiarIsDroppedAndNamed(t *testing.T) {
	simulate(t, testnet.Config{Peers: 3}, func(w *world) {
		f := w.forge(2)
		var parts []cid.Cid
		for i := range 6 {
			parts = append(parts, f.raw(noise(1, 6*mib)[i*mib:][:mib]))
			f.blocks.Store(parts[i], []byte(noise(byte(10+i), mib)))
		}
		w.write(".", tree{"in": noise(1, 6*mib)})
		root := w.share(0, "in")
		f.blocks.Store(root, []byte("not the root"))
		w.ok(w.Node(2).Provide(w.t.Context(), root, true))
		if took := w.timed(func() { w.fetch(1, root, "out", share.FetchOptions{}) }); took > 2*time.Second {
			w.t.Fatal(took)
		}
		w.same("in", "out")
		w.ok(w.Node(2).Provide(w.t.Context(), parts[0], true))
		_, err := w.on(1).Stream(w.t.Context(), share.Ref{CID: parts[0]}, io.Discard, share.FetchOptions{})
		w.is(err, nil, fmt.Sprint(w.Node(2).ID(), ": it sent data that does not match"))
	})
}

// Other importers wrap each chunk, and put bytes in inner blocks too.
func TestOtherLayoutsAreResumedAndSeeded(t *testing.T) {
	simulate(t, testnet.Config{Peers: 3}, func(w *world) {
		f := w.forge(0)
		leaf := func(content string) cid.Cid {
			return f.node(unixfs.FilePBData([]byte(content), uint64(len(content))), nil)
		}
		last := f.node(unixfs.WrapData([]byte(noise(3, 5000))), nil)
		inner := unixfs.NewFSNode(unixfs.TFile)
		inner.SetData([]byte("head"))
		inner.AddBlockSize(15_000)
		data, err := inner.GetBytes()
		w.ok(err)
		large := f.node(data, []string{""}, f.file(3, 5000, leaf(noise(1, 5000)), leaf(noise(2, 5000)), last))
		inline := cid.NewCidV1(cid.Raw, []byte("\x00\x02hi"))
		root := f.folder([]string{"empty", "inline", "large", "small"}, leaf(""), inline, large, leaf("small"))
		w.write("want", tree{"empty": "", "inline": "hi", "large": "head" + noise(1, 5000) + noise(2, 5000) + noise(3, 5000), "small": "small"})
		w.ok(w.Node(0).Provide(w.t.Context(), root, true))

		block, _ := f.blocks.LoadAndDelete(last)
		_, err = w.tryFetch(1, root, "out", share.FetchOptions{})
		w.is(err, nil, "does not have block")
		f.blocks.Clear()
		f.blocks.Store(last, block)
		w.fetch(1, root, "out", share.FetchOptions{Seed: true})
		w.fetch(2, root, "again", share.FetchOptions{})
		w.same("want", "again")
	})
}
