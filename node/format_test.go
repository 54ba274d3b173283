package node_test

import (
	"archive/zip"
	"bytes"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/ipfs/boxo/ipns"
	"github.com/ipfs/boxo/path"
	"github.com/libp2p/go-libp2p/core/crypto"
	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/ringkad/ringkad/internal/bubble"
	"github.com/ringkad/ringkad/node"
	"github.com/ringkad/ringkad/node/name"
	"github.com/ringkad/ringkad/node/share"
	"github.com/ringkad/ringkad/protocol"
	"github.com/ringkad/ringkad/storage"
	"github.com/ringkad/ringkad/testnet"
)

// A fixture has peer 1's data folder as "data", and its backup. Each format gets one
// when it is new, and it is never written again: users have folders like it.
var writeFixture = flag.Bool("write-fixture", false, "write testdata/format-N.zip, if this format has none") //nolint:gochecknoglobals // flags must be

const (
	fixtureFile   = "shared from the fixture\n"
	fixtureTarget = "/ipfs/bafkreifjjcie6lypi6ny7amxnfftagclbuxndqonfipmb64f2km2devei4"
)

// fixtureLarge goes to badger's value log.
func fixtureLarge() string { return string(bytes.Repeat([]byte("large "), 3000)) }

func fixtureTeam() crypto.PrivKey {
	key, _, _ := crypto.GenerateEd25519Key(bytes.NewReader(make([]byte, 32)))
	return key
}

// inFolder has peer 1 take its identity from dir, and its contacts too if it has any.
func inFolder(dir string, joined bool) testnet.Config {
	return testnet.Config{Peers: 2, Adjust: func(i int, c *node.Config) {
		if i == 1 {
			if c.DataDir, c.Identity = dir, nil; joined {
				c.Bootstrap = nil
			}
		}
	}}
}

func TestWriteFixture(t *testing.T) {
	if !*writeFixture {
		t.Skip("needs -write-fixture")
	}
	root, file := t.TempDir(), filepath.Join(t.TempDir(), "file.txt")
	simulate(t, inFolder(filepath.Join(root, "data"), false), func(w world) {
		w.ok(os.WriteFile(file, []byte(fixtureFile), 0o600))
		w.fillFixture(file)
		w.ok(os.WriteFile(filepath.Join(root, "backup"), w.backUp().Bytes(), 0o600))
		w.ok(w.Stop(1))
		out, err := os.OpenFile(fmt.Sprintf("testdata/format-%d.zip", storage.FormatVersion), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		w.ok(err)
		archive := zip.NewWriter(out)
		w.ok(errors.Join(archive.AddFS(os.DirFS(root)), archive.Close(), out.Close()))
	})
}

func (w world) fillFixture(file string) {
	ctx, n := w.t.Context(), w.Node(1)
	w.put(1, "renewed", n.ID().String())
	w.put(1, "team", "v", node.As(fixtureTeam()), node.Subkey("sub\x00key"))
	w.put(0, "large", fixtureLarge(), node.TTL(30*day))
	w.put(1, "deleted", "v")
	w.ok(w.del(1, "deleted"))
	w.add(1, "hits", 5, node.ID("once"))
	w.ok(w.Node(0).Provide(ctx, content("theirs"), true))
	w.ok(n.Provide(ctx, content("ours"), true))
	w.ok(n.AddName("searchable", "detail"))

	files, err := share.New(n, share.Config{})
	w.ok(err)
	defer files.Close()
	shared, err := files.Share(ctx, file, share.Options{})
	w.ok(err)
	_, err = files.Name(ctx, "reference", shared.CID)
	w.ok(err)

	names := name.New(n, name.Config{})
	defer names.Close()
	target, _ := path.NewPath(fixtureTarget)
	_, err = names.Publish(ctx, target, name.Options{})
	w.ok(err)
	time.Sleep(time.Second) // for the late copies
}

func TestEveryFormatOpensWhole(t *testing.T) {
	for version := 1; version <= storage.FormatVersion; version++ {
		for _, form := range []string{"data", "backup"} {
			t.Run(fmt.Sprint(version, " ", form), func(t *testing.T) {
				dir := filepath.Join(t.TempDir(), "data")
				bubble.Test(t, func(t *testing.T) { // by the real clock, all of it has expired
					if err := errors.Join(unpackFixture(t, version, form, dir), checkFixtureStore(dir)); err != nil {
						t.Fatal(err)
					}
				})
				simulate(t, inFolder(dir, true), func(w world) {
					w.checkFixtureRows()
					w.checkFixtureServices()
					w.checkFixtureUpkeep()
				})
			})
		}
	}
}

func unpackFixture(t *testing.T, version int, form, dir string) error {
	archive, err := zip.OpenReader(fmt.Sprintf("testdata/format-%d.zip", version))
	if err != nil {
		return err
	}
	defer archive.Close()
	if form == "data" {
		data, _ := fs.Sub(archive, form) // fails only for a bad name
		return os.CopyFS(dir, data)
	}
	backup, err := fs.ReadFile(archive, form)
	return errors.Join(err, node.Restore(t.Context(), dir, bytes.NewReader(backup)))
}

// checkFixtureStore looks at what a neighbour's copies would make up for.
func checkFixtureStore(dir string) error {
	store, err := storage.Open(storage.Config{Dir: dir})
	if err != nil {
		return err
	}
	team, _ := peer.IDFromPrivateKey(fixtureTeam()) // it is Ed25519
	listed := 0
	err = store.EntriesBy(team, protocol.Interval{Prefix: protocol.SubkeyAddress("team", "").OfKey()}, func(*protocol.Entry) bool {
		listed++
		return true
	})
	// Its own record can be withdrawn only under the key that it now should have.
	key := string(content("ours").Hash())
	before, beforeErr := store.Providers(key, "", 10)
	for _, provider := range before {
		err = errors.Join(err, store.DeleteProvider(key, provider.ID()))
	}
	after, afterErr := store.Providers(key, "", 10)
	if listed != 1 || len(before) != 1 || len(after) != 0 {
		err = errors.Join(err, fmt.Errorf("the team has %d entries, and there were %d providers and then %d", listed, len(before), len(after)))
	}
	return errors.Join(err, beforeErr, afterErr, store.Close())
}

// checkFixtureRows can rely on peer 0 having started empty.
func (w world) checkFixtureRows() {
	if status := w.Node(1).Status(); status.Servers != 1 || status.Stored < int64(len(fixtureLarge())) {
		w.t.Fatalf("%+v", status)
	}
	w.expect(0, "renewed", w.Node(1).ID().String())
	w.expect(0, "team", "v", node.Subkey("sub\x00key"))
	w.expect(0, "large", fixtureLarge())
	w.is(w.tryGet(0, "deleted"), node.ErrNotFound)
	w.add(1, "hits", 5, node.ID("once"))
	w.add(1, "hits", 1)
	w.expect(0, "hits", "6")
	w.expectProvider(1, "theirs", w.Node(0).ID())
	if names := w.Node(1).Names(); len(names) != 1 || names[0].Detail != "detail" {
		w.t.Fatal(names)
	}
	_, err := w.Node(0).GetValue(w.t.Context(), string(ipns.NameFromPeer(w.Node(1).ID()).RoutingKey()))
	w.ok(err)
}

func (w world) expectProvider(asker int, text string, provider peer.ID) {
	w.t.Helper()
	var found []peer.ID
	w.ok(w.Node(asker).FindProviders(w.t.Context(), content(text), func(info peer.AddrInfo) bool {
		found = append(found, info.ID)
		return true
	}))
	if !slices.Contains(found, provider) {
		w.t.Fatal(text, found)
	}
}

func (w world) checkFixtureServices() {
	files, err := share.New(w.Node(1), share.Config{})
	w.ok(err)
	defer files.Close()
	root, err := files.Resolve(w.t.Context(), "reference")
	w.ok(err)
	// Only its index can tell that the file is missing here.
	if shares, err := files.Shares(w.t.Context()); err != nil || len(shares) != 1 || shares[0].CID != root || root != content(fixtureFile) || shares[0].Problem == "" {
		w.t.Fatal(shares, err)
	}
}

// checkFixtureUpkeep sees that what the folder is to repeat is repeated.
func (w world) checkFixtureUpkeep() {
	w.away(day)
	names := name.New(w.Node(1), name.Config{})
	defer names.Close()
	time.Sleep(time.Second)
	r, err := names.Resolve(w.t.Context(), ipns.NameFromPeer(w.Node(1).ID()))
	if err != nil || r.Value.String() != fixtureTarget || time.Until(r.Expires) < 47*time.Hour {
		w.t.Fatal(r, err)
	}
	for _, e := range []node.Entry{w.expect(0, "renewed", w.Node(1).ID().String()), w.expect(0, "team", "v", node.Subkey("sub\x00key"))} {
		if time.Until(e.Expires) < 7*day {
			w.t.Fatalf("%s was not renewed", e.Key)
		}
	}
	id := w.Node(1).ID()
	w.ok(w.Stop(1))
	w.expectProvider(0, "ours", id)
}
