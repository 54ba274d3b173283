package node_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ringkad/ringkad/node"
	"github.com/ringkad/ringkad/testnet"
)

func TestQuery(t *testing.T) {
	const client, owner = 18, 7
	simulate(t, withClient(client+1), func(w world) {
		ctx := w.t.Context()
		for i := range client {
			w.ok(w.Node(i).AddName("common", ""))
		}
		w.ok(w.Node(owner).AddName("The Rare Bird.mkv", "secret"))
		w.is(w.Node(client).AddName("unreachable", ""), node.ErrNotServing)
		w.put(0, "secret", "secret")
		rare := []node.Hit{{Peer: w.Node(owner).ID(), Name: "The Rare Bird.mkv", Detail: "secret"}}
		for _, walk := range []bool{false, true} {
			for _, origin := range []int{0, client} {
				query := func(text string, limit int) (node.Found, error) {
					return w.Node(origin).Query(ctx, text, node.QueryOptions{Limit: limit, Walk: walk})
				}
				if found, err := query("bird RARE", 0); err != nil || !slices.Equal(found.Hits, rare) || found.Servers != client || !found.Complete() {
					t.Errorf("from %d, walk %v, a unique name: %+v, %v", origin, walk, found, err)
				}
				if found, err := query("common", 2); err != nil || len(found.Hits) != 2 || found.Servers >= client || found.Complete() {
					t.Errorf("from %d, walk %v, a common name: %+v, %v", origin, walk, found, err)
				}
				_, err := query("secret", 0)
				w.is(err, node.ErrNotFound)
			}
		}

		w.isolate(owner)
		hurried, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		_, err := w.Node(2).Query(hurried, "bird", node.QueryOptions{})
		w.is(err, context.DeadlineExceeded)
		for _, walk := range []bool{false, true} {
			found, err := w.Node(client).Query(ctx, "bird", node.QueryOptions{Walk: walk})
			if w.is(err, node.ErrIncomplete); found.Servers != client-1 || found.Complete() {
				t.Errorf("walk %v, with the owner out of reach: %+v", walk, found)
			}
		}
	})
}

func TestNames(t *testing.T) {
	simulate(t, testnet.Config{Peers: 1, Dir: t.TempDir()}, func(w world) {
		n, long := w.Node(0), strings.Repeat("n", node.MaxName)
		query := func(text string, limit int) error {
			_, err := w.Node(0).Query(w.t.Context(), text, node.QueryOptions{Limit: limit})
			return err
		}
		for _, err := range []error{n.AddName(long, long), n.AddName("a/b", ""), n.AddName("gone", ""), n.RemoveName("gone")} {
			w.ok(err)
		}
		for _, err := range []error{
			n.AddName(long+"n", ""), n.AddName("n", long+"n"), n.AddName(" ", ""), n.AddName("\xff", ""),
			query(" ", 0), query(long+"n", 0), query("n", node.MaxHits+1), query("n", -1),
		} {
			w.is(err, node.ErrInvalid)
		}
		w.is(n.RemoveName("gone"), node.ErrNotFound)
		w.ok(w.Stop(0))
		w.is(n.AddName("late", ""), node.ErrClosed)
		w.ok(w.Restart(w.t.Context(), 0))
		if got := w.Node(0).Names(); !slices.Equal(got, []node.Name{{Name: "a/b"}, {Name: long, Detail: long}}) {
			t.Errorf("after a restart: %v", got)
		}
		w.is(query("gone", 0), node.ErrNotFound)
		for range 19 {
			w.ok(query(long, node.MaxHits))
		}
		w.is(query(long, 0), node.ErrRateLimited)
	})
}
