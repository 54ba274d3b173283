//go:build speed && unix

package compare

import (
	"bytes"
	"fmt"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ringkad/ringkad/node"
	"github.com/ringkad/ringkad/testnet"
)

const openDHTNodes = 32

// TestOpenDHT counts puts and gets for each CPU-second of a whole swarm, in one
// process on loopback. Each key is read once, by a node that did not write it.
func TestOpenDHT(t *testing.T) {
	flags, err := exec.CommandContext(t.Context(), "pkg-config", "--cflags", "--libs", "opendht").Output()
	if err != nil {
		t.Skip("it needs g++, pkg-config and libopendht-dev")
	}
	binary := filepath.Join(t.TempDir(), "opendht")
	build := append([]string{"-O2", "-std=c++17", "-pthread", "-o", binary, "testdata/opendht.cpp"}, strings.Fields(string(flags))...)
	if out, err := exec.CommandContext(t.Context(), "g++", build...).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	// OpenDHT slows down with the number of keys, so it gets few as well as many.
	fmt.Println(" keys  at once  OpenDHT puts  ringkad puts  OpenDHT gets  ringkad gets")
	for _, load := range [][2]int{{200, 1}, {200, 32}, {1000, 1}, {1000, 32}, {5000, 32}} {
		keys, atOnce := load[0], load[1]
		out, err := exec.CommandContext(t.Context(), binary, strconv.Itoa(openDHTNodes), strconv.Itoa(keys), strconv.Itoa(atOnce)).Output()
		must(t, err)
		var putSeconds, getSeconds float64
		var found int
		if _, err := fmt.Sscan(string(out), &putSeconds, &getSeconds, &found); err != nil || found < keys*99/100 {
			t.Fatalf("OpenDHT printed %q", out)
		}
		theirPuts, theirGets := float64(keys)/putSeconds, float64(keys)/getSeconds
		puts, gets := ourRates(t, keys, atOnce)
		fmt.Printf("%5d  %7d  %12.0f  %7.0f %3.1fx  %12.0f  %7.0f %3.1fx\n", keys, atOnce, theirPuts, puts, puts/theirPuts, theirGets, gets, gets/theirGets)
		if gets < 2*theirGets {
			t.Fail()
		}
	}
}

func ourRates(t *testing.T, keys, atOnce int) (puts, gets float64) {
	swarm, err := testnet.Start(t.Context(), testnet.Config{Peers: openDHTNodes, Dir: t.TempDir(), Adjust: func(_ int, c *node.Config) { c.ListenUDP = nil }})
	must(t, err)
	defer func() { must(t, swarm.Close()) }()
	time.Sleep(3 * time.Second)
	value := bytes.Repeat([]byte("v"), 100)
	rate := func(name string, tail time.Duration, operation func(i int, key string) error) float64 {
		var next atomic.Int64
		var running sync.WaitGroup
		before := processCPU()
		defer profile(t, name)()
		for range atOnce {
			running.Go(func() {
				for i := next.Add(1) - 1; i < int64(keys); i = next.Add(1) - 1 {
					if err := operation(int(i), fmt.Sprint("key ", i)); err != nil {
						t.Error(err)
					}
				}
			})
		}
		running.Wait()
		time.Sleep(tail) // for the requests that are still out
		return float64(keys) / (processCPU() - before).Seconds()
	}
	puts = rate("puts", 100*time.Millisecond, func(i int, key string) error {
		// Ten minutes is what OpenDHT keeps a value for.
		_, err := swarm.Node(i%openDHTNodes).Publish(t.Context(), key, value, node.TTL(10*time.Minute))
		return err
	})
	return puts, rate("gets", 10*time.Millisecond, func(i int, key string) error {
		e, err := swarm.Node((i+1+i/openDHTNodes%(openDHTNodes-1))%openDHTNodes).Lookup(t.Context(), key)
		if err == nil && !bytes.Equal(e.Value, value) {
			err = fmt.Errorf("%s is %q", key, e.Value)
		}
		return err
	})
}
