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
	// OpenDHT slows down with the number of keys, so it counts at its best. ringkad
	// counts at the most keys: a shorter run would catch a garbage collection or none.
	const most = 5000
	fmt.Println("at once  keys  OpenDHT puts  OpenDHT gets  ringkad puts  ringkad gets")
	for _, atOnce := range []int{1, 32} {
		var bestPuts, bestGets float64
		for _, keys := range []int{200, 1000, most} {
			out, err := exec.CommandContext(t.Context(), binary, strconv.Itoa(openDHTNodes), strconv.Itoa(keys), strconv.Itoa(atOnce)).Output()
			must(t, err)
			var putSeconds, getSeconds float64
			var found int
			if _, err := fmt.Sscan(string(out), &putSeconds, &getSeconds, &found); err != nil || found < keys*99/100 {
				t.Fatalf("OpenDHT printed %q", out)
			}
			bestPuts, bestGets = max(bestPuts, float64(keys)/putSeconds), max(bestGets, float64(keys)/getSeconds)
			fmt.Printf("%7d %5d  %12.0f  %12.0f\n", atOnce, keys, float64(keys)/putSeconds, float64(keys)/getSeconds)
		}
		puts, gets := ourRates(t, most, atOnce)
		if fmt.Printf("%7d %5d  %26s  %7.0f %3.1fx  %7.0f %3.1fx\n", atOnce, most, "", puts, puts/bestPuts, gets, gets/bestGets); gets < 2*bestGets {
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
