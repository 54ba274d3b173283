//go:build speed && unix

package compare

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/ringkad/ringkad/node"
	"github.com/ringkad/ringkad/node/index"
	"github.com/ringkad/ringkad/node/share"
)

// operation is one thing that a user does, in each interface. In the HTTP and
// command forms, KEY stands for a key of the run and CID for its hash. Operations
// with the same size of value get the same keys.
type operation struct {
	name          string
	library       func(key string) error
	http, command string
	value         []byte
	prints        []byte // part of the output
	script        []byte // the input of a batch
	misses        bool
	firstLine     bool // its reply has no end
	calls         int  // 0 is 200
}

func (op operation) input() []byte {
	if strings.HasPrefix(op.command, "put") {
		return op.value
	}
	return op.script
}

func expect[T comparable](got, want T, err error) error {
	if err == nil && got != want {
		return fmt.Errorf("got %.80v, want %.80v", got, want)
	}
	return err
}

func operations(ctx context.Context, n *node.Node, other peer.ID) (all []operation) {
	for _, size := range []int{10, 4 << 10, node.MaxValue} {
		all = append(all, entryOperations(ctx, n, bytes.Repeat([]byte{0xff}, size))...)
	}
	providers := func(key string, want int) error {
		found := 0
		err := n.FindProviders(ctx, cidOf(key), func(peer.AddrInfo) bool {
			found++
			return true
		})
		return expect(found >= want, true, err)
	}
	many := cidOf("crowd").String()
	return append(all, []operation{
		{name: "get, none", misses: true, http: "GET /v1/value?key=KEY", command: "get KEY", library: func(key string) error {
			_, err := n.Lookup(ctx, key)
			return expect(errors.Is(err, node.ErrNotFound), true, nil)
		}},
		{name: "get --all, 1,000 publishers", http: "GET /v1/entries?key=crowd", command: "get crowd --all", library: func(string) error {
			entries, err := n.LookupAll(ctx, "crowd")
			return expect(len(entries), crowd, err)
		}},
		{name: "trace", http: "GET /v1/trace?key=KEY", command: "trace KEY", library: func(key string) error {
			trace, err := n.Trace(ctx, key)
			return expect(len(trace.Visits), 8, err)
		}},
		{name: "trace, 1,000 publishers", http: "GET /v1/trace?key=crowd", command: "trace crowd", library: func(string) error {
			trace, err := n.Trace(ctx, "crowd")
			return expect(len(trace.Holders), 8, err)
		}},
		{name: "provide", http: "PUT /v1/providers?cid=CID", command: "provide CID", library: func(key string) error {
			copies, err := n.Announce(ctx, cidOf(key))
			return expect(copies, 7, err)
		}},
		{name: "providers, 1", http: "GET /v1/providers?cid=CID", command: "providers CID", library: func(key string) error { return providers(key, 1) }},
		{name: "providers, 1,000", http: "GET /v1/providers?cid=" + many, command: "providers " + many, library: func(string) error { return providers("crowd", 256) }},
		{name: "provide --stop", http: "DELETE /v1/providers?cid=CID", command: "provide --stop CID", library: func(key string) error { return n.Unprovide(ctx, cidOf(key)) }},
		{name: "findpeer", http: "GET /v1/peer?id=" + other.String(), command: "findpeer " + other.String(), library: func(string) error {
			info, err := n.FindPeer(ctx, other)
			return expect(info.ID, other, err)
		}},
		{name: "closest", http: "GET /v1/closest?key=KEY", command: "closest KEY", library: func(key string) error {
			ids, err := n.GetClosestPeers(ctx, key)
			return expect(len(ids), 7, err)
		}},
		{name: "status", http: "GET /v1/status", command: "status", library: func(string) error { return expect(n.Status().Peers, 7, nil) }},
		{name: "ring", http: "GET /v1/ring", command: "ring", library: func(string) error { return expect(len(n.Ring().Members), 8, nil) }},
	}...)
}

func entryOperations(ctx context.Context, n *node.Node, value []byte) []operation {
	size := fmt.Sprint(", ", len(value), " B")
	return []operation{
		{name: "put" + size, value: value, http: "PUT /v1/value?key=KEY", command: "put KEY", library: func(key string) error {
			_, err := n.Publish(ctx, key, value)
			return err
		}},
		{name: "get" + size, value: value, prints: value, http: "GET /v1/value?key=KEY", command: "get KEY", library: func(key string) error {
			e, err := n.Lookup(ctx, key)
			return expect(bytes.Equal(e.Value, value), true, err)
		}},
		{name: "del" + size, value: value, http: "DELETE /v1/value?key=KEY", command: "del KEY", library: func(key string) error {
			_, err := n.Delete(ctx, key)
			return err
		}},
	}
}

// fileOperations fetches what another peer shares, and shares other files itself.
func fileOperations(t *testing.T, files, other *share.Service) (all []operation) {
	ctx, dir := t.Context(), t.TempDir()
	for _, size := range []int64{10, 16 * mib} {
		label, ours, theirs := fmt.Sprint(", ", size, " B"), filepath.Join(dir, fmt.Sprint("ours", size)), filepath.Join(dir, fmt.Sprint("theirs", size))
		writeNoise(t, ours, size)
		writeNoise(t, theirs, size)
		shared, err := other.Share(ctx, theirs, share.Options{})
		must(t, err)
		ref, out := share.Ref{CID: shared.CID}, filepath.Join(dir, "out")
		all = append(all, []operation{
			{name: "share" + label, http: "PUT /v1/shares?path=" + ours, command: "share " + ours, library: func(string) error {
				s, err := files.Share(ctx, ours, share.Options{})
				return expect(s.Bytes, size, err)
			}},
			{name: "fetch" + label, http: fmt.Sprint("POST /v1/fetch?force=true&cid=", ref, "&path=", out), command: fmt.Sprint("fetch --force ", ref, " -o ", out), library: func(string) error {
				f, err := files.Fetch(ctx, ref, out, share.FetchOptions{Replace: true})
				return expect(f.Received >= size, true, err)
			}},
			{name: "fetch -o -" + label, http: fmt.Sprint("GET /v1/content?cid=", ref), command: fmt.Sprint("fetch -o - ", ref), library: func(string) error {
				f, err := files.Stream(ctx, ref, io.Discard, share.FetchOptions{})
				return expect(f.Bytes, size, err)
			}},
		}...)
	}
	return append(all, operation{name: "shares", http: "GET /v1/shares", command: "shares", library: func(string) error {
		shares, err := files.Shares(ctx)
		return expect(len(shares), 2, err)
	}})
}

func drain[T any](items iter.Seq2[T, error], want int) error {
	got := 0
	for _, err := range items {
		if got++; err != nil || got == want {
			return err
		}
	}
	return expect(got, want, nil)
}

func runAll(results iter.Seq[node.Result]) (err error) {
	for r := range results {
		err = cmp.Or(err, r.Err)
	}
	return err
}

func collectionOperations(t *testing.T, n *node.Node) (all []operation) {
	ctx := t.Context()
	items, err := index.Open(n, index.Config{Name: "items"})
	must(t, err)
	for _, size := range []int{10, 1000} {
		for _, verb := range []node.Verb{node.Put, node.Get} {
			var ops []node.Op
			var script []byte
			for i := range size {
				op, value := node.Op{Verb: verb, Key: fmt.Sprint("line", i)}, ""
				if verb == node.Put {
					op.Value, value = []byte("ten bytes."), `, "value": "ten bytes."`
				}
				ops, script = append(ops, op), fmt.Appendf(script, `{"op": %q, "key": %q%s}`+"\n", verb, op.Key, value)
			}
			all = append(all, operation{
				name: fmt.Sprint("batch, ", size, " ", verb, "s"), script: script, prints: fmt.Append(nil, `"line":`, size), http: "POST /v1/batch", command: "batch",
				library: func(string) error { return runAll(n.Batch(ctx, slices.Values(ops))) },
			})
		}
	}
	must(t, runAll(n.Batch(ctx, numbered(5000, func(i int) node.Op { return node.Op{Verb: node.Put, Key: "log", Subkey: fmt.Sprint(i)} }))))
	must(t, runAll(items.Batch(ctx, numbered(5000, func(i int) node.Op { return node.Op{Verb: node.Put, Key: fmt.Sprint(i)} }))))
	must(t, n.AddName("holiday photos", ""))
	for _, size := range []int{10, 5000} {
		all = append(all, operation{
			name: fmt.Sprint("range, ", size), http: fmt.Sprint("GET /v1/range?key=log&limit=", size), command: fmt.Sprint("range log --limit ", size),
			library: func(string) error { return drain(n.Range(ctx, "log", node.Span{}), size) },
		}, operation{
			name: fmt.Sprint("range --index, ", size), http: fmt.Sprint("GET /v1/range?index=items&limit=", size), command: fmt.Sprint("range --index items --limit ", size),
			library: func(string) error { return drain(items.Range(ctx, node.Span{}), size) },
		})
	}
	const withinRate = 6 // a third of what an origin may send at once
	return append(all, []operation{
		{name: "add", http: "POST /v1/add?key=countKEY&n=1", command: "add countKEY 1", library: func(key string) error {
			return n.Do(ctx, node.Op{Verb: node.Add, Key: "count" + key, N: 1}).Err
		}},
		{name: "get, a count", prints: []byte("1"), http: "GET /v1/value?key=countKEY", command: "get countKEY", library: func(key string) error {
			e, err := n.Lookup(ctx, "count"+key)
			return expect(e.Count, 1, err)
		}},
		{name: "put --index", http: "PUT /v1/value?index=items&key=KEY", command: "put KEY --index items", library: func(key string) error {
			return items.Do(ctx, node.Op{Verb: node.Put, Key: key}).Err
		}},
		{name: "get --index", http: "GET /v1/value?index=items&key=KEY", command: "get KEY --index items", library: func(key string) error {
			return items.Do(ctx, node.Op{Verb: node.Get, Key: key}).Err
		}},
		{name: "watch, first entry", firstLine: true, http: "GET /v1/watch?key=line0", command: "watch line0 --limit 1", library: func(string) error {
			return drain(n.Watch(ctx, "line0", node.Span{}), 1)
		}},
		{name: "broadcast", calls: withinRate, http: "POST /v1/broadcast?topic=news", command: "broadcast news", library: func(string) error {
			reach, err := n.Broadcast(ctx, "news", nil, node.BroadcastOptions{})
			return expect(reach.Servers, 8, err)
		}},
		{name: "stats", calls: withinRate, http: "GET /v1/stats", command: "stats", library: func(string) error {
			stats, err := n.Stats(ctx)
			return expect(stats.Servers, 8, err)
		}},
		{name: "query", calls: withinRate, prints: []byte("photos"), http: "GET /v1/query?text=holiday", command: "query holiday", library: func(string) error {
			found, err := n.Query(ctx, "holiday", node.QueryOptions{})
			return expect(len(found.Hits), 1, err)
		}},
	}...)
}
