//go:build speed

package compare

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/libp2p/go-libp2p/core/crypto"

	"github.com/ringkad/ringkad/internal/api"
	"github.com/ringkad/ringkad/internal/task"
	"github.com/ringkad/ringkad/node"
	"github.com/ringkad/ringkad/protocol"
	"github.com/ringkad/ringkad/storage"
	"github.com/ringkad/ringkad/testnet"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func buildPeer(t *testing.T) string {
	t.Helper()
	binary := filepath.Join(t.TempDir(), "peer")
	must(t, exec.CommandContext(t.Context(), "go", "build", "-C", "../..", "-o", binary, "./cmd/peer").Run())
	return binary
}

// fill gives each of the numbered data folders under dir the same small entries.
func fill(t *testing.T, dir string, peers, entries int) {
	t.Helper()
	key, _, err := crypto.GenerateEd25519Key(nil)
	must(t, err)
	store, err := storage.Open(storage.Config{Dir: filepath.Join(dir, "0")})
	must(t, err)
	const chunk = 1000
	task.Each(make([]struct{}, entries/chunk), 4, func(struct{}) {
		signed := make([]*protocol.Entry, chunk)
		for i := range signed {
			header := protocol.Succeed(protocol.Header{}, protocol.Value, rand.Text(), "", 24*time.Hour, time.Now())
			signed[i], _ = protocol.Sign(protocol.DefaultSwarm, key, header, []byte("ten bytes."))
		}
		if err := store.PutEntries(signed...); err != nil {
			t.Error(err)
		}
	})
	must(t, store.Close())
	for i := 1; i < peers; i++ {
		must(t, os.CopyFS(filepath.Join(dir, strconv.Itoa(i), "store"), os.DirFS(filepath.Join(dir, "0", "store"))))
	}
}

// way is one interface through which a user puts and gets.
type way struct {
	name string
	put  func(key string, value []byte) error
	get  func(key string) ([]byte, error)
}

// TestLatency times put and get, in real time, among 8 peers with synced
// stores that share this process and talk over loopback.
func TestLatency(t *testing.T) {
	const peers, runs = 8, 200
	binary := buildPeer(t)
	fmt.Println("entries  interface  value   put median, p99 ms   get median, p99 ms")
	for _, entries := range []int{0, 1_000_000} {
		dir := t.TempDir()
		fill(t, dir, peers, entries)
		swarm, err := testnet.Start(t.Context(), testnet.Config{Peers: peers, Dir: dir, Adjust: func(_ int, c *node.Config) { c.ListenUDP = nil }})
		must(t, err)
		server, err := api.Serve(swarm.Node(0), filepath.Join(dir, "0"))
		must(t, err)
		for _, w := range ways(t, swarm.Node(0), binary, filepath.Join(dir, "0")) {
			for _, size := range []int{10, node.MaxValue} {
				value, key := bytes.Repeat([]byte{0xff}, size), func(i int) string { return fmt.Sprint(w.name, size, "-", i) }
				puts := timeEach(t, runs, func(i int) error { return w.put(key(i), value) })
				gets := timeEach(t, runs, func(i int) error {
					got, err := w.get(key(i))
					if err == nil && !bytes.Equal(got, value) {
						t.Fatal("wrong value")
					}
					return err
				})
				fmt.Printf("%7d  %-9s  %5d   %s   %s\n", entries, w.name, size, puts, gets)
			}
		}
		must(t, server.Close())
		must(t, swarm.Close())
	}
}

func timeEach(t *testing.T, runs int, run func(i int) error) string {
	t.Helper()
	took := make([]float64, runs)
	for i := range took {
		start := time.Now()
		must(t, run(i))
		took[i] = time.Since(start).Seconds() * 1000
	}
	slices.Sort(took)
	return fmt.Sprintf("%10.2f %7.2f", took[runs/2], took[runs*99/100])
}

func ways(t *testing.T, n *node.Node, binary, dir string) []way {
	t.Helper()
	read := func(name string) string {
		text, err := os.ReadFile(filepath.Join(dir, name))
		must(t, err)
		return strings.TrimSpace(string(text))
	}
	url, token := read("api"), read("token")
	overHTTP := func(method, key string, body []byte) ([]byte, error) {
		r, _ := http.NewRequestWithContext(t.Context(), method, url+"/v1/value?key="+key, bytes.NewReader(body))
		r.Header.Set("Authorization", "Bearer "+token)
		response, err := http.DefaultClient.Do(r)
		if err != nil {
			return nil, err
		}
		defer response.Body.Close()
		if response.StatusCode != http.StatusOK {
			return nil, errors.New(response.Status)
		}
		return io.ReadAll(response.Body)
	}
	command := func(verb, key string, stdin []byte) ([]byte, error) {
		cmd := exec.CommandContext(t.Context(), binary, verb, key, "--data", dir)
		cmd.Stdin = bytes.NewReader(stdin)
		return cmd.Output()
	}
	through := func(name, put, get string, send func(string, string, []byte) ([]byte, error)) way {
		return way{name, func(key string, value []byte) error {
			_, err := send(put, key, value)
			return err
		}, func(key string) ([]byte, error) { return send(get, key, nil) }}
	}
	return []way{
		{"library", func(key string, value []byte) error {
			_, err := n.Publish(t.Context(), key, value)
			return err
		}, func(key string) ([]byte, error) {
			e, err := n.Lookup(t.Context(), key)
			return e.Value, err
		}},
		through("HTTP", http.MethodPut, http.MethodGet, overHTTP),
		through("command", "put", "get", command),
	}
}
