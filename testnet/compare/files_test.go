package compare

import (
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/ipfs/go-cid"

	"github.com/ringkad/ringkad/node/share"
)

const mib = 1 << 20

func writeNoise(t *testing.T, name string, size int64) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(name), 0o700))
	file, err := os.Create(name)
	must(t, err)
	var seed [32]byte
	copy(seed[:], fmt.Sprint(rand.Uint64()))
	_, err = io.CopyN(file, rand.NewChaCha8(seed), size)
	must(t, err)
	must(t, file.Close())
}

func sameFiles(t *testing.T, a, b string) {
	t.Helper()
	if out, err := exec.CommandContext(t.Context(), "diff", "-r", "--no-dereference", a, b).CombinedOutput(); err != nil {
		t.Fatalf("%v: %.500s", err, out)
	}
}

// writeSample has the sizes at which a layout changes, and every kind of entry.
func writeSample(t *testing.T, dir string) {
	for _, size := range []int64{0, 1, mib - 1, mib, mib + 1, 2 * mib, 3*mib + 7} {
		writeNoise(t, filepath.Join(dir, fmt.Sprint("size ", size)), size)
	}
	for _, name := range []string{"größe/世界.txt", "größe/e\u0301", "größe/é", "Z", "a/b/c/d", ".hidden/x", "a/.dot"} {
		writeNoise(t, filepath.Join(dir, name), 100)
	}
	must(t, os.MkdirAll(filepath.Join(dir, "empty/inside"), 0o700))
	must(t, os.Symlink("../size 1", filepath.Join(dir, "a/link")))
	must(t, os.Symlink("/no/such/place", filepath.Join(dir, "dangling")))
}

func startSharing(t *testing.T) (kubo, *share.Service) {
	k := startKubo(t, t.TempDir())
	swarm, _ := k.join(2)
	service, err := share.New(swarm.Node(0), share.Config{})
	must(t, err)
	t.Cleanup(service.Close)
	return k, service
}

func TestCIDsEqualKubos(t *testing.T) {
	k, service := startSharing(t)
	dir := t.TempDir()
	writeSample(t, filepath.Join(dir, "sample"))
	must(t, os.Symlink("sample", filepath.Join(dir, "link")))
	for i := range 20_000 {
		writeNoise(t, filepath.Join(dir, "20,000", fmt.Sprint("file ", i)), int64(i%3))
	}
	// A folder is sharded once its block is over 256 KiB. With 1,024 entries of 256
	// bytes it is 4 over, so the length of one name puts it on either side.
	for _, over := range []int{0, 1} {
		for i := range 1024 {
			width := map[bool]int{false: 210, true: 206 + over}[i == 0]
			writeNoise(t, filepath.Join(dir, fmt.Sprint("edge ", over), fmt.Sprintf("%0*d", width, i)), 1)
		}
	}
	// The largest file of one level, and the smallest of two.
	for _, size := range []int64{1024 * mib, 1024*mib + 1} {
		name := filepath.Join(dir, fmt.Sprint("sparse ", size))
		writeNoise(t, name, mib+5)
		must(t, os.Truncate(name, size))
	}
	names, _ := filepath.Glob(dir + "/*")
	for _, name := range names {
		for _, hidden := range map[bool][]bool{true: {false, true}, false: {false}}[filepath.Base(name) == "sample"] {
			ours, err := service.Share(t.Context(), name, share.Options{Hidden: hidden})
			must(t, err)
			if theirs := k.run("", "add", "-Q", "-r", "--only-hash", fmt.Sprint("--hidden=", hidden), name); ours.CID.String() != theirs {
				t.Errorf("%s is %s, and for Kubo %s", filepath.Base(name), ours.CID, theirs)
			}
		}
	}
}

func TestKuboAndRingkadFetchFromEachOther(t *testing.T) {
	k, service := startSharing(t)
	ctx, dir := t.Context(), t.TempDir()
	fresh := func(name string) string {
		writeSample(t, filepath.Join(dir, name))
		for i := range 1300 { // enough for a sharded folder
			writeNoise(t, filepath.Join(dir, name, "many", fmt.Sprintf("%0200d", i)), int64(i%2))
		}
		return filepath.Join(dir, name)
	}
	ours := fresh("ours")
	shared, err := service.Share(ctx, ours, share.Options{Hidden: true})
	must(t, err)
	k.run("", "pin", "add", shared.CID.String())
	k.run("", "get", shared.CID.String(), "-o", ours+" copy")
	sameFiles(t, ours, ours+" copy")

	for name, flags := range map[string][]string{
		"v1": nil, "v0": {"--cid-version=0", "--raw-leaves=false", "--chunker=size-262144", "--max-file-links=174"},
		"trickle": {"--cid-version=0", "--raw-leaves=false", "--chunker=size-8192", "--trickle"},
	} {
		theirs := fresh(name)
		root := cid.MustParse(k.run("", append([]string{"add", "-Q", "-r", "--hidden", theirs}, flags...)...))
		k.run("", "routing", "provide", root.String())
		_, err := service.Fetch(ctx, share.Ref{CID: root}, theirs+" copy", share.FetchOptions{Seed: true})
		must(t, err)
		sameFiles(t, theirs, theirs+" copy")
		if name == "v0" { // and back again, from the seed
			k.run("", "pin", "rm", root.String())
			k.run("", "repo", "gc", "--silent")
			k.run("", "pin", "add", root.String())
		}
	}
}
