package node_test

import (
	"bytes"
	"context"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ringkad/ringkad/node"
	"github.com/ringkad/ringkad/testnet"
)

// restorable is a server, and a client whose folder is backed up and lost.
func restorable(t *testing.T) testnet.Config {
	t.Helper()
	return lastHasAFolder(t, 2)
}

func (w world) backUp() *bytes.Buffer {
	w.t.Helper()
	var backup bytes.Buffer
	w.ok(w.Node(1).Backup(&backup))
	return &backup
}

// lose has peer 1 crash and lose its folder, and brings it back from a backup after d.
func (w world) lose(backup *bytes.Buffer, d time.Duration) {
	w.t.Helper()
	dir := w.Node(1).DataDir()
	w.ok(w.Kill(1))
	w.ok(os.RemoveAll(dir))
	w.isolate()
	time.Sleep(d)
	w.ok(node.Restore(w.t.Context(), dir, backup))
	w.ok(w.Restart(w.t.Context(), 1))
	time.Sleep(time.Minute)
}

func TestRestoredNodeCountsInANewShareAndEachIDOnce(t *testing.T) {
	simulate(t, restorable(t), func(w world) {
		w.add(1, "hits", 1, node.ID("before"))
		backup := w.backUp()
		w.add(1, "hits", 10)
		w.lose(backup, 0)

		if again, err := w.Node(1).Add(w.t.Context(), "hits", 1, node.ID("before")); err != nil || again.Count != 11 {
			w.t.Fatal(again, err)
		}
		w.add(1, "hits", 100)
		w.add(1, "hits", 1, node.ID("before"))
		w.expect(0, "hits", "111")
		if stats, err := w.Node(0).Stats(w.t.Context()); err != nil || stats.Entries != 2 {
			w.t.Fatalf("the server holds %d shares, %v", stats.Entries, err)
		}
	})
}

func TestAddThatWasInDoubtAtTheBackupCountsOnce(t *testing.T) {
	simulate(t, restorable(t), func(w world) {
		w.add(1, "hits", 1)
		// The read gets through, and the write that follows it does not.
		ctx, cancel := context.WithTimeout(w.t.Context(), time.Minute)
		defer cancel()
		var replies atomic.Int32
		w.net.Block(func(from, _ int) bool { return from == 0 && replies.Add(1) > 1 || from == 1 && replies.Load() > 0 })
		_, err := w.Node(1).Add(ctx, "hits", 10, node.ID("in doubt"))
		w.is(err, node.ErrUncertain)
		w.expect(0, "hits", "1")

		backup := w.backUp()
		w.lose(backup, 0)
		w.add(1, "hits", 10, node.ID("in doubt"))
		w.expect(0, "hits", "11")
	})
}

func TestRestoredNodeRenewsOnlyWhatHasNotExpired(t *testing.T) {
	simulate(t, restorable(t), func(w world) {
		w.put(1, "deleted", "v")
		w.put(1, "kept", "v")
		backup := w.backUp()
		old := bytes.NewBuffer(bytes.Clone(backup.Bytes()))
		w.ok(w.del(1, "deleted"))
		w.lose(backup, 5*day)
		w.away(5 * day)
		w.expect(0, "kept", "v")

		w.lose(old, 0) // by now the tombstone has gone
		w.is(w.tryGet(0, "deleted"), node.ErrNotFound)
	})
}
