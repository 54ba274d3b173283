package watch

import (
	"errors"
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/libp2p/go-libp2p/core/crypto"
	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/ringkad/ringkad/internal/fair"
	"github.com/ringkad/ringkad/internal/ledger"
	"github.com/ringkad/ringkad/internal/task"
	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/protocol"
	"github.com/ringkad/ringkad/storage"
)

func TestOneSubnetLeavesAQuarterOfTheWatches(t *testing.T) {
	store, err := storage.Open(storage.Config{})
	if err != nil {
		t.Fatal(err)
	}
	defer store.Close()
	j, keys := NewJournal(store), map[protocol.KeyTag]bool{}
	for key := range protocol.KeyTag(1023) { // the poll itself counts as one
		keys[key] = true
	}
	hold := func(subnet kbucket.Subnet, i int) (fair.Party, *poll, error) {
		asker, p := fair.Party{Subnet: subnet, Peer: peer.ID(fmt.Sprint(subnet, "/", i))}, &poll{keys: keys, woken: task.NewSignal()}
		return asker, p, j.hold(asker, p, 0)
	}
	for i := range 49 {
		if _, _, err := hold(300, i); (err == nil) != (i < 48) {
			t.Fatalf("poll %d: %v", i, err)
		}
	}
	for i := range 3 {
		asker, p, err := hold(301, i)
		if err != nil {
			t.Fatal(err)
		}
		j.release(asker, p)
	}
}

func TestAPeerHas1024Watches(t *testing.T) {
	h := NewHub(Config{})
	defer h.Close()
	for i := range 1025 {
		if err := h.count(1); errors.Is(err, ErrTooMany) != (i == 1024) {
			t.Fatalf("watch %d: %v", i, err)
		}
	}
}

func TestAWatchCovers250000Entries(t *testing.T) {
	v, now := newView(), time.Now()
	for i := range 250_001 {
		var r ledger.Record
		r.Subkey, r.Sequence, r.KeepUntil = strconv.Itoa(i), 1, now.Add(time.Duration(i))
		if _, err := v.put(r, now); errors.Is(err, ErrTooWide) != (i == 250_000) {
			t.Fatalf("entry %d: %v", i, err)
		}
	}
}

func TestFourMiBWaitForASlowReader(t *testing.T) {
	key, _, _ := crypto.GenerateEd25519Key(nil)
	e, err := protocol.Sign("test", key, protocol.Succeed(protocol.Header{}, protocol.Value, "k", "", time.Hour, time.Now()), make([]byte, 1000))
	if err != nil {
		t.Fatal(err)
	}
	in := &inbox{filled: task.NewSignal()}
	for waiting := 0; waiting < 4<<20+e.Size(); waiting += e.Size() {
		if in.put(kbucket.NewContact("holder", nil), []*protocol.Entry{e}); (len(in.doubted) > 0) != (waiting >= 4<<20) {
			t.Fatalf("with %d bytes waiting, it doubts %d holders", waiting, len(in.doubted))
		}
	}
}
