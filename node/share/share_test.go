package share_test

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/libp2p/go-libp2p/core/crypto"

	"github.com/ringkad/ringkad/node"
	"github.com/ringkad/ringkad/node/share"
	"github.com/ringkad/ringkad/storage"
	"github.com/ringkad/ringkad/testnet"
)

// The CIDs are Kubo's.
func TestKnownCIDs(t *testing.T) {
	simulate(t, testnet.Config{Peers: 1}, func(w *world) {
		for want, content := range map[string]string{
			"bafkreihdwdcefgh4dqkjv67uzcmw7ojee6xedzdetojuzjevtenxquvyku": "",
			"bafkreifjjcie6lypi6ny7amxnfftagclbuxndqonfipmb64f2km2devei4": "hello world\n",
			"bafybeigdsjup7aizxrrjn7yqtcmqg6ffksaugwr7is2ind3cf7esaqrz4m": string(make([]byte, 3*mib)),
		} {
			w.write(".", tree{want: content})
			if got := w.share(0, want); got.String() != want {
				w.t.Errorf("got %s, want %s", got, want)
			}
			w.fetch(0, w.share(0, want), "copy of "+want, share.FetchOptions{})
			w.same(want, "copy of "+want)
		}
	})
}

func sample() tree {
	return tree{
		"a": "x", "empty": "", "twin": "x", "große/世界 \x1b\xff": noise(1, mib+1), "große/zeros": string(make([]byte, 5*mib)),
		"hollow/": "", "link": "-> /etc/passwd", "Case": "1", "case": "2",
	}
}

func TestFolderArrivesWholeOrInParts(t *testing.T) {
	simulate(t, testnet.Config{Peers: 3}, func(w *world) {
		ctx := w.t.Context()
		w.write("in", sample())
		w.write("in", tree{".secret": "s", ".git/config": "s"})
		shared, err := w.on(0).Share(ctx, w.path("in"), share.Options{})
		if err != nil || shared.Hidden != 2 || shared.Files != 8 || !shared.Announced {
			w.t.Fatalf("%+v, %v", shared, err)
		}
		w.write("want", sample())
		if got := w.fetch(1, shared.CID, "out", share.FetchOptions{}); got.Total != shared.Bytes || got.Received > 3*mib {
			w.t.Fatalf("%+v", got)
		}
		w.same("want", "out")
		w.only("in", "out", "want")

		var out strings.Builder
		if _, err := w.on(1).Stream(ctx, share.Ref{CID: shared.CID, Path: "große//世界 \x1b\xff"}, &out, share.FetchOptions{}); err != nil || out.String() != noise(1, mib+1) {
			w.t.Fatal(out.Len(), err)
		}
		entries, err := w.on(1).List(ctx, share.Ref{CID: shared.CID}, share.FetchOptions{})
		if err != nil || len(entries) != 8 || entries[1].Size != 1 || entries[4].Kind != share.Folder || entries[6].Target != "/etc/passwd" {
			w.t.Fatal(entries, err)
		}
		for path, want := range map[string]error{"nothing": node.ErrNotFound, "a/b": node.ErrNotFound, ".secret": node.ErrNotFound, "hollow": node.ErrInvalid, "../a": node.ErrInvalid} {
			_, err := w.on(1).Stream(ctx, share.Ref{CID: shared.CID, Path: path}, &out, share.FetchOptions{})
			w.is(err, want)
		}
		if all, err := w.on(0).Share(ctx, w.path("in"), share.Options{Hidden: true}); err != nil || all.Files != 10 {
			w.t.Fatal(all, err)
		}
	})
}

func TestShardedFolder(t *testing.T) {
	simulate(t, testnet.Config{Peers: 2}, func(w *world) {
		files := tree{}
		for i := range 1000 {
			files[fmt.Sprintf("%0240d", i)] = fmt.Sprint(i % 10)
		}
		w.write("in", files)
		root := w.share(0, "in")
		whole := w.fetch(1, root, "out", share.FetchOptions{})
		w.same("in", "out")
		one, err := w.on(1).Fetch(w.t.Context(), share.Ref{CID: root, Path: fmt.Sprintf("%0240d", 7)}, w.path("one"), share.FetchOptions{})
		if err != nil || w.read("one")["."] != "7" || one.Received > whole.Received/5 {
			w.t.Fatal(one, whole, err)
		}
		_, err = w.tryFetch(1, root, "few", share.FetchOptions{MaxFiles: 999})
		w.is(err, share.ErrRefused, "limit of 999 files")
		_, err = w.tryFetch(1, root, "small", share.FetchOptions{MaxBytes: 999})
		w.is(err, share.ErrRefused, "limit of 999 B")
		w.fetch(1, root, "exact", share.FetchOptions{MaxFiles: 1000, MaxBytes: 1000})
	})
}

func TestNothingIsOverwrittenUnasked(t *testing.T) {
	simulate(t, testnet.Config{Peers: 1, Dir: t.TempDir()}, func(w *world) {
		w.write(".", tree{"in/a": "new", "file": "old", "folder/old": "old", "link": "-> folder"})
		root := w.share(0, "in")
		for _, name := range []string{"link", "file", "folder"} {
			_, err := w.tryFetch(0, root, name, share.FetchOptions{})
			w.is(err, share.ErrExists)
			if w.read("folder")["old"] != "old" {
				w.t.Fatal("the folder has changed")
			}
			w.fetch(0, root, name, share.FetchOptions{Replace: true})
			w.same("in", name)
		}
		_, err := w.tryFetch(0, root, "late", share.FetchOptions{Progress: func(share.Progress) { w.write(".", tree{"late": "mine"}) }})
		w.is(err, share.ErrExists)
		_, err = w.tryFetch(0, root, "no/such/folder", share.FetchOptions{})
		w.is(err, node.ErrInvalid)
		_, err = w.on(0).Fetch(w.t.Context(), share.Ref{CID: root}, w.Node(0).DataDir()+"/..", share.FetchOptions{Replace: true})
		w.is(err, node.ErrInvalid, "data folder")
		_, err = w.on(0).Share(w.t.Context(), w.Node(0).DataDir()+"/..", share.Options{})
		w.is(err, node.ErrInvalid, "private key")
	})
}

func (w *world) problem(i int) string {
	w.t.Helper()
	shares, err := w.on(i).Shares(w.t.Context())
	if err != nil || len(shares) != 1 {
		w.t.Fatal(shares, err)
	}
	return shares[0].Problem
}

func TestChangedFileIsNeverServed(t *testing.T) {
	simulate(t, testnet.Config{Peers: 2}, func(w *world) {
		w.write("in", tree{"a": "first", "b": "other"})
		root, name := w.share(0, "in"), w.path("in/a")
		w.ok(os.Chtimes(name, time.Time{}, time.Unix(1e9, 0)))
		if problem := w.problem(0); problem != "" {
			w.t.Fatalf("a touch led to %q", problem)
		}
		// The same size and time, so that only serving it can tell.
		w.write("in", tree{"a": "wrong"})
		w.ok(os.Chtimes(name, time.Time{}, time.Unix(1e9, 0)))
		start := time.Now()
		_, err := w.tryFetch(1, root, "out", share.FetchOptions{})
		if failed, _ := errors.AsType[*share.ProvidersError](err); failed == nil || !strings.Contains(err.Error(), w.Node(0).ID().String()) || time.Since(start) > 5*time.Second {
			w.t.Fatal(err, time.Since(start))
		}
		if problem := w.problem(0); !strings.HasSuffix(problem, `/in/a" has changed`) {
			w.t.Fatal(problem)
		}
		w.is(w.Node(0).Unprovide(w.t.Context(), root), node.ErrNotFound)

		w.ok(os.Remove(name))
		if problem := w.problem(0); !strings.HasSuffix(problem, "is gone") {
			w.t.Fatal(problem)
		}
		w.write("in", tree{"a": "first"})
		time.Sleep(2 * time.Minute)
		w.fetch(1, root, "out", share.FetchOptions{})
		w.ok(w.Node(0).Unprovide(w.t.Context(), root))

		w.write("in", tree{"a": "a new version"})
		if next := w.share(0, "in"); next == root || w.problem(0) != "" {
			w.t.Fatal("the new version did not take the place of the old")
		}
	})
}

func TestSharesSurviveRestartsUntilUnshared(t *testing.T) {
	simulate(t, testnet.Config{Peers: 2, Dir: t.TempDir()}, func(w *world) {
		w.write("in", sample())
		root := w.share(0, "in")
		w.ok(w.Node(0).Unprovide(w.t.Context(), root))
		records := w.Node(1).DataDir() + "/store"
		w.crash(0)
		w.crash(1)
		w.ok(os.RemoveAll(records)) // so it is found only if it is announced again
		w.ok(w.Restart(w.t.Context(), 0, 1))
		w.on(0)
		time.Sleep(5 * time.Second)
		w.fetch(1, root, "out", share.FetchOptions{Seed: true})
		if ended, err := w.on(0).Unshare(w.t.Context(), root); err != nil || len(ended) != 1 {
			w.t.Fatal(ended, err)
		}
		_, err := w.on(0).Unshare(w.t.Context(), root)
		w.is(err, node.ErrNotFound)
		if w.fetch(0, root, "again", share.FetchOptions{}).Received == 0 || w.problem(1) != "" {
			w.t.Fatal("it did not come from the seed")
		}
		w.same("in", "again")
		_, err = w.on(1).Unshare(w.t.Context(), root)
		w.ok(err)
		_, err = w.tryFetch(0, root, "gone", share.FetchOptions{})
		w.is(err, nil, "does not have block")
		for i := range 2 {
			for _, title := range []string{"shares", "share-pages", "share-blocks"} {
				w.ok(w.Node(i).Notebook(title).Each(func([]byte) bool { return true }, func(left []storage.Note) bool {
					w.t.Errorf("%d notes are left in %s", len(left), title)
					return false
				}))
			}
		}
	})
}

func TestNameFollowsTheLatestRelease(t *testing.T) {
	simulate(t, testnet.Config{Peers: 3}, func(w *world) {
		ctx := w.t.Context()
		w.write(".", tree{"v1": "1", "v2": "2"})
		for _, version := range []string{"v1", "v2"} {
			root := w.share(0, version)
			_, err := w.on(0).Name(ctx, "app", root)
			w.ok(err)
			if got, err := w.on(1).Resolve(ctx, "app"); err != nil || got != root {
				w.t.Fatal(got, err)
			}
		}
		stranger, _, _ := crypto.GenerateEd25519Key(nil)
		_, err := w.on(2).Name(ctx, "app", w.share(2, "v1"), node.As(stranger))
		w.ok(err)
		if _, err := w.on(1).Resolve(ctx, "app"); !errors.As(err, new(*node.ConflictError)) {
			w.t.Fatal(err)
		}
		if got, err := w.on(1).Resolve(ctx, "app", node.By(w.Node(0).ID())); err != nil || got != w.share(0, "v2") {
			w.t.Fatal(got, err)
		}
	})
}
