//go:build speed && unix

package compare

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"testing"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/ringkad/ringkad/node"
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
	misses        bool
}

func (op operation) input() []byte {
	if strings.HasPrefix(op.command, "put") {
		return op.value
	}
	return nil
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
