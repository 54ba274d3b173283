package share_test

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/ipfs/go-cid"

	"github.com/ringkad/ringkad/internal/bubble"
	"github.com/ringkad/ringkad/node/share"
	"github.com/ringkad/ringkad/testnet"
)

const mib = 1 << 20

// world is a simulated swarm in which peers share from one real folder.
type world struct {
	*testnet.Swarm
	t        *testing.T
	dir      string
	services map[int]*share.Service
	closers  []func()
}

func simulate(t *testing.T, config testnet.Config, script func(w *world)) {
	t.Helper()
	t.Parallel()
	bubble.Test(t, func(t *testing.T) {
		config.Network = testnet.NewSimnet(testnet.Link{MinRTT: 10 * time.Millisecond, MaxRTT: 30 * time.Millisecond})
		defer config.Network.Close()
		swarm, err := testnet.Start(t.Context(), config)
		w := &world{swarm, t, t.TempDir(), map[int]*share.Service{}, nil}
		w.ok(err)
		defer func() {
			for _, stop := range w.closers {
				stop()
			}
			w.ok(swarm.Close())
			time.Sleep(time.Minute) // boxo closes streams in the background
		}()
		script(w)
	})
}

func (w *world) ok(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) is(err, want error, words ...string) {
	w.t.Helper()
	if err == nil || want != nil && !errors.Is(err, want) || !strings.Contains(err.Error(), strings.Join(words, "")) {
		w.t.Fatalf("got error %v, want %v with %q", err, want, words)
	}
}

func (w *world) start(i int, config share.Config) *share.Service {
	s, err := share.New(w.Node(i), config)
	w.ok(err)
	w.services[i], w.closers = s, append(w.closers, s.Close)
	return s
}

func (w *world) on(i int) *share.Service {
	if w.services[i] == nil {
		return w.start(i, share.Config{})
	}
	return w.services[i]
}

// crash stops a peer without a word.
func (w *world) crash(i int) {
	w.Socket(i).SetDown(true)
	w.on(i).Close()
	delete(w.services, i)
	w.ok(w.Kill(i))
}

func (w *world) path(name string) string { return filepath.Join(w.dir, name) }

func noise(seed byte, size int) string {
	b := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(b)
	return string(b)
}

// tree has files by path. A name that ends in a slash is a folder, and content
// that starts with "-> " a symlink.
type tree map[string]string

func (w *world) write(under string, files tree) {
	for name, content := range files {
		path := filepath.Join(w.path(under), name)
		w.ok(os.MkdirAll(filepath.Dir(path), 0o700))
		switch target, link := strings.CutPrefix(content, "-> "); {
		case strings.HasSuffix(name, "/"):
			w.ok(os.MkdirAll(path, 0o700))
		case link:
			w.ok(os.Symlink(target, path))
		default:
			w.ok(os.WriteFile(path, []byte(content), 0o600))
		}
	}
}

func (w *world) read(under string) tree {
	files := tree{}
	w.ok(filepath.WalkDir(w.path(under), func(path string, e fs.DirEntry, err error) error {
		name, _ := filepath.Rel(w.path(under), path)
		switch {
		case err != nil:
		case e.IsDir():
			files[name+"/"] = ""
		case e.Type()&fs.ModeSymlink != 0:
			files[name], err = os.Readlink(path)
			files[name] = "-> " + files[name]
		default:
			var content []byte
			content, err = os.ReadFile(path)
			files[name] = string(content)
		}
		return err
	}))
	return files
}

func (w *world) same(a, b string) {
	w.t.Helper()
	if x, y := w.read(a), w.read(b); !maps.Equal(x, y) {
		w.t.Fatalf("%s has %d names and %s has %d, or their content differs", a, len(x), b, len(y))
	}
}

func (w *world) share(i int, name string) cid.Cid {
	w.t.Helper()
	s, err := w.on(i).Share(w.t.Context(), w.path(name), share.Options{})
	w.ok(err)
	return s.CID
}

func (w *world) tryFetch(i int, c cid.Cid, to string, options share.FetchOptions) (share.Fetched, error) {
	return w.on(i).Fetch(w.t.Context(), share.Ref{CID: c}, w.path(to), options)
}

func (w *world) fetch(i int, c cid.Cid, to string, options share.FetchOptions) share.Fetched {
	w.t.Helper()
	fetched, err := w.tryFetch(i, c, to, options)
	w.ok(err)
	return fetched
}

// only fails unless the world's folder has just the given names.
func (w *world) only(names ...string) {
	w.t.Helper()
	entries, err := os.ReadDir(w.dir)
	var got []string
	for _, e := range entries {
		got = append(got, e.Name())
	}
	if err != nil || fmt.Sprint(got) != fmt.Sprint(names) {
		w.t.Fatalf("the folder has %v, want %v; %v", got, names, err)
	}
}
