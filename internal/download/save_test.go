package download

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/ipfs/go-cid"
	"github.com/multiformats/go-multihash"

	"github.com/ringkad/ringkad/internal/unixfs"
)

func TestNamesThatADiskMayTakeForOne(t *testing.T) {
	for pair, collides := range map[[2]string]bool{
		{"README", "readme"}: true, {"é", "e\u0301"}: true, {"STRASSE", "straße"}: true, {"a", "b"}: false, {"é", "e"}: false,
	} {
		inner := &item{kind: unixfs.Folder, entries: []entry{{pair[0], &item{}}, {pair[1], &item{}}}}
		err := checkFolded(&item{kind: unixfs.Folder, entries: []entry{{"in", inner}}}, map[*item]bool{})
		if errors.Is(err, unixfs.ErrRefused) != collides {
			t.Errorf("%q: %v", pair, err)
		}
	}
}

func blockOf(text string) (cid.Cid, []byte) {
	sum, _ := multihash.Sum([]byte(text), multihash.SHA2_256, -1)
	return cid.NewCidV1(cid.Raw, sum), []byte(text)
}

// Whatever a crash leaves in the file, a block comes back right or not at all, and
// new ones can be added.
func FuzzScratch(f *testing.F) {
	old, oldBlock := blockOf("old")
	whole := append([]byte{byte(old.ByteLen() + len(oldBlock))}, append(old.Bytes(), oldBlock...)...)
	f.Add(whole)
	f.Add(whole[:len(whole)-1])
	f.Add(append(whole[:len(whole)-1:len(whole)-1], 'x', 0, 0))
	f.Fuzz(func(t *testing.T, left []byte) {
		name := filepath.Join(t.TempDir(), scratchName)
		if err := os.WriteFile(name, left, 0o600); err != nil {
			t.Fatal(err)
		}
		file, err := os.OpenFile(name, os.O_RDWR, 0)
		if err != nil {
			t.Fatal(err)
		}
		defer file.Close()
		s := readScratch(file)
		if got := s.get(old); got != nil && string(got) != "old" {
			t.Fatalf("got %q", got)
		}
		c, block := blockOf("new")
		if s.get(c); s.put(c, block) != nil || string(s.get(c)) != "new" {
			t.Fatal("a new block was lost")
		}
	})
}
