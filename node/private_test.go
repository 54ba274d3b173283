package node_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"
	"golang.org/x/text/encoding/unicode"

	"github.com/ringkad/ringkad/node"
	"github.com/ringkad/ringkad/testnet"
)

func newSwarmKey(t *testing.T) (*node.SwarmKey, string) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "swarm.key")
	key, err := node.NewSwarmKey(path)
	if err != nil {
		t.Fatal(err)
	}
	return key, path
}

func TestAPrivateSwarmAnswersNobodyElse(t *testing.T) {
	ours, _ := newSwarmKey(t)
	theirs, _ := newSwarmKey(t)
	config := testnet.Config{Peers: 3, Adjust: func(i int, c *node.Config) { c.SwarmKey, c.StreamsOnly = ours, i == 2 }}
	simulate(t, config, func(w world) {
		w.put(0, "k", strings.Repeat("v", node.MaxValue))
		w.expect(2, "k", strings.Repeat("v", node.MaxValue))
		answered := false
		w.net.Block(func(from, to int) bool {
			answered = answered || from < 3 && to >= 3
			return false
		})
		for _, key := range []*node.SwarmKey{nil, theirs} {
			socket := w.net.Socket()
			stranger, err := node.New(w.t.Context(), node.Config{Listen: socket.Listen(), ListenUDP: socket.ListenUDP, Bootstrap: w.through(0), SwarmKey: key})
			w.ok(err)
			w.is(stranger.Ready(w.t.Context()), node.ErrCutOff)
			w.ok(stranger.Close())
		}
		if w.net.Block(nil); answered {
			w.t.Error("a member has sent a packet to a stranger")
		}
	})
}

func TestAPrivateFolderIsNeverOpenedToAll(t *testing.T) {
	secret, _ := newSwarmKey(t)
	dir, swarm := t.TempDir(), ""
	var key *node.SwarmKey
	simulate(t, testnet.Config{Peers: 1, Dir: dir, Adjust: func(_ int, c *node.Config) { c.SwarmKey, c.Swarm = key, swarm }}, func(w world) {
		restart := func(with *node.SwarmKey, in string) error {
			w.ok(w.Stop(0))
			key, swarm = with, in
			return w.Restart(w.t.Context(), 0)
		}
		w.put(0, "k", "v")
		w.is(restart(secret, "another"), node.ErrInvalid)
		w.ok(restart(nil, "")) // a start that failed has left no mark
		w.ok(restart(secret, ""))
		w.is(restart(nil, ""), node.ErrInvalid)
		w.ok(os.Remove(filepath.Join(dir, "0", "state.json")))
		w.is(restart(nil, ""), node.ErrInvalid)
		w.ok(restart(secret, ""))
		w.expect(0, "k", "v")
		w.ok(w.Stop(0))
		w.ok(os.RemoveAll(filepath.Join(dir, "0", "store")))
		w.is(restart(nil, ""), node.ErrInvalid)
	})
}

func TestSwarmKeysAsPeopleCopyThem(t *testing.T) {
	key, path := newSwarmKey(t)
	file, _ := os.ReadFile(path)
	text, digits := string(file), strings.Fields(string(file))[2]
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(text, "\n", " \r\n"))
	var keys []*node.SwarmKey
	for saved, good := range map[string]bool{
		text: true, wide: true, "\ufeff\n" + strings.TrimSpace(text): true, text[:len(text)-2]: false, text[:len(text)-1] + "00": false, digits: false, "": false,
	} {
		if err := os.WriteFile(path, []byte(saved), 0o600); err != nil {
			t.Fatal(err)
		}
		read, err := node.ReadSwarmKey(path)
		if shown := fmt.Sprintf("%v %+v %#v", err, read, read); good != (err == nil) || strings.Contains(shown, digits[:16]) {
			t.Errorf("%.40q gives %s", saved, shown)
		} else if good {
			keys = append(keys, read)
		}
	}
	keys = append(keys, key)
	simulate(t, testnet.Config{Peers: len(keys), Adjust: func(i int, c *node.Config) { c.SwarmKey = keys[i] }}, func(w world) {
		if peers := w.Node(0).Status().Peers; peers != 3 {
			w.t.Errorf("the first peer has %d others", peers)
		}
	})
}

func TestOnlyAllowedPublishersCount(t *testing.T) {
	var allowed []peer.ID
	simulate(t, testnet.Config{Peers: 2, Adjust: func(_ int, c *node.Config) { c.Publishers = allowed }}, func(w world) {
		w.put(0, "k", "allowed")
		w.put(1, "k", "other")
		allowed = []peer.ID{w.Node(0).ID()}
		w.ok(w.Add(w.t.Context(), 3))
		w.expect(2, "k", "allowed")
		for _, i := range []int{1, 2} { // refused by a majority of holders, and by the peer itself
			if err := w.tryPut(i, "new", "v"); err == nil || !strings.Contains(err.Error(), "allow-list") {
				w.t.Errorf("peer %d writes: %v", i, err)
			}
		}
		ctx, cancel := context.WithTimeout(w.t.Context(), 10*time.Minute)
		defer cancel()
		for e, err := range w.Node(2).Watch(ctx, "k", node.Span{}) {
			if err == nil && string(e.Value) == "other" {
				w.t.Error("a watch shows a publisher that is not allowed")
			}
		}
		if holders := w.holdersBy("k", w.Node(1).ID()); len(holders) != 2 {
			w.t.Errorf("repair has spread the other entry to %v", holders)
		}
	})
}

func (w world) holdersBy(key string, by peer.ID) []int {
	trace, err := w.Node(0).Trace(w.t.Context(), key, node.By(by))
	w.ok(err)
	return w.numbers(trace.Holders)
}
