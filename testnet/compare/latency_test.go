//go:build speed && unix

package compare

import (
	"bufio"
	"bytes"
	"cmp"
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

	"github.com/ipfs/go-cid"
	"github.com/libp2p/go-libp2p/core/crypto"
	"github.com/multiformats/go-multihash"

	"github.com/ringkad/ringkad/internal/api"
	"github.com/ringkad/ringkad/internal/task"
	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/node"
	"github.com/ringkad/ringkad/node/share"
	"github.com/ringkad/ringkad/protocol"
	"github.com/ringkad/ringkad/storage"
	"github.com/ringkad/ringkad/testnet"
)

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

// crowd is how many publishers the key "crowd" has, and providers its CID.
const crowd = 1000

func cidOf(text string) cid.Cid {
	sum, _ := multihash.Sum([]byte(text), multihash.SHA2_256, -1)
	return cid.NewCidV1(cid.Raw, sum)
}

func plantCrowd(t *testing.T, dir string) {
	store, err := storage.Open(storage.Config{Dir: dir})
	must(t, err)
	task.Each(make([]struct{}, crowd), 64, func(struct{}) {
		key, _, _ := crypto.GenerateEd25519Key(nil)
		e, _ := protocol.Sign(protocol.DefaultSwarm, key, protocol.Succeed(protocol.Header{}, protocol.Value, "crowd", "", 24*time.Hour, time.Now()), []byte("ten bytes."))
		provider := kbucket.NewContact(e.Publisher, testnet.Loopback().Listen())
		if err := errors.Join(store.PutEntries(e), store.PutProvider(provider, time.Now().Add(24*time.Hour), string(cidOf("crowd").Hash()))); err != nil {
			t.Error(err)
		}
	})
	must(t, store.Close())
}

// TestLatency times every operation through every interface, in real time, among
// 8 peers with synced stores that share this process and talk over loopback.
func TestLatency(t *testing.T) {
	binary := buildPeer(t)
	for _, entries := range []int{0, 1_000_000} {
		t.Run(strconv.Itoa(entries), func(t *testing.T) {
			const peers = 8
			dir := t.TempDir()
			plantCrowd(t, filepath.Join(dir, "0"))
			fill(t, dir, peers, entries)
			swarm, err := testnet.Start(t.Context(), testnet.Config{Peers: peers, Dir: dir, Adjust: func(_ int, c *node.Config) { c.ListenUDP = nil }})
			must(t, err)
			defer func() { must(t, swarm.Close()) }()
			var files [2]*share.Service
			for i := range files {
				files[i], err = share.New(swarm.Node(i), share.Config{})
				must(t, err)
				defer files[i].Close()
			}
			server, err := api.Serve(swarm.Node(0), files[0])
			must(t, err)
			defer func() { must(t, server.Close()) }()
			defer profile(t, "latency")()
			fmt.Printf("%-28s%18s%18s%18s\n", "ms: median, 99th percentile", "library", "HTTP", "command")
			for _, op := range slices.Concat(operations(t.Context(), swarm.Node(0), swarm.Node(1).ID()), fileOperations(t, files[0], files[1]), collectionOperations(t, swarm.Node(0))) {
				fmt.Printf("%-28s", op.name)
				for w, way := range ways(t, binary, filepath.Join(dir, "0")) {
					fmt.Print(timeEach(t, cmp.Or(op.calls, 200), func(i int) error { return way(op, fmt.Sprint(len(op.value), "-", w, "-", i)) }))
				}
				fmt.Println()
			}
		})
	}
}

// timeEach makes so many calls, or stops a slow operation, on which no other depends, at 30.
func timeEach(t *testing.T, calls int, run func(i int) error) string {
	t.Helper()
	var took []float64
	for i := 0; i < calls && (i < 30 || slices.Min(took) < 30); i++ {
		start := time.Now()
		must(t, run(i))
		took = append(took, time.Since(start).Seconds()*1000)
	}
	slices.Sort(took)
	return fmt.Sprintf("%10.2f %7.1f", took[len(took)/2], took[len(took)*99/100])
}

// ways runs an operation through the library, the HTTP API and the command.
func ways(t *testing.T, binary, dir string) []func(op operation, key string) error {
	read := func(name string) string {
		text, err := os.ReadFile(filepath.Join(dir, name))
		must(t, err)
		return strings.TrimSpace(string(text))
	}
	url, token := read("api"), read("token")
	fill := func(form, key string) []string {
		return strings.Fields(strings.NewReplacer("KEY", key, "CID", cidOf(key).String()).Replace(form))
	}
	checked := func(op operation, out []byte, err error) error {
		if err == nil && !bytes.Contains(out, op.prints) {
			return fmt.Errorf("%s printed %.200q", op.name, out)
		}
		return err
	}
	return []func(operation, string) error{
		func(op operation, key string) error { return op.library(key) },
		func(op operation, key string) error {
			request := fill(op.http, key)
			r, _ := http.NewRequestWithContext(t.Context(), request[0], url+request[1], bytes.NewReader(op.input()))
			r.Header.Set("Authorization", "Bearer "+token)
			response, err := http.DefaultClient.Do(r)
			if err != nil {
				return err
			}
			defer response.Body.Close()
			var out []byte
			if op.firstLine {
				out, err = bufio.NewReader(response.Body).ReadBytes('\n')
			} else {
				out, err = io.ReadAll(response.Body)
			}
			if response.StatusCode != map[bool]int{false: http.StatusOK, true: http.StatusNotFound}[op.misses] {
				return errors.New(response.Status)
			}
			return checked(op, out, err)
		},
		func(op operation, key string) error {
			cmd := exec.CommandContext(t.Context(), binary, append(fill(op.command, key), "--data", dir)...)
			cmd.Stdin = bytes.NewReader(op.input())
			out, err := cmd.Output()
			if op.misses && cmd.ProcessState.ExitCode() == 3 {
				return nil
			}
			return checked(op, out, err)
		},
	}
}
