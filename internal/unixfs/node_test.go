package unixfs

import (
	"path/filepath"
	"testing"

	"github.com/ipfs/boxo/ipld/merkledag"
	"github.com/ipfs/boxo/ipld/unixfs"
	"github.com/ipfs/go-cid"
)

// Whatever decodes has sizes that add up, and names that stay in their folder.
func FuzzDecode(f *testing.F) {
	file := unixfs.NewFSNode(unixfs.TFile)
	file.AddBlockSize(1)
	fileData, _ := file.GetBytes()
	shardData, _ := unixfs.HAMTShardData([]byte{1}, 256, 0x22)
	linkData, _ := unixfs.SymlinkData("a")
	for _, data := range [][]byte{fileData, shardData, linkData, unixfs.FolderPBData()} {
		n := merkledag.NodeWithData(data)
		_ = n.AddNodeLink("00name", merkledag.NewRawNode([]byte("x")))
		f.Add(n.RawData())
	}
	f.Fuzz(func(t *testing.T, block []byte) {
		c := unixfs.EmptyDirNode().Cid()
		n, err := Decode(c, block)
		if err != nil {
			return
		}
		size := int64(len(n.Data))
		for _, link := range n.Links {
			size += link.Size
			if link.Size < 0 || n.Kind == Folder && filepath.Join("/in", link.Name) != "/in/"+link.Name {
				t.Fatalf("it has the link %+v", link)
			}
		}
		if n.Kind == File && size != n.Size {
			t.Fatalf("its parts have %d bytes, and it has %d", size, n.Size)
		}
		// A folder that is its own every part must not trip up the search either.
		_, _ = Find(t.Context(), c, "name", func(cid.Cid) ([]byte, error) { return block, nil })
	})
}
