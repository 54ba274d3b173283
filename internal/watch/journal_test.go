package watch

import (
	"fmt"
	"testing"
	"time"

	"github.com/libp2p/go-libp2p/core/crypto"

	"github.com/ringkad/ringkad/internal/bubble"
	"github.com/ringkad/ringkad/internal/fair"
	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/protocol"
	"github.com/ringkad/ringkad/storage"
)

func TestAPollSaysWhenItHasMissedWrites(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		store, err := storage.Open(storage.Config{})
		if err != nil {
			t.Fatal(err)
		}
		defer store.Close()
		j, position := NewJournal(store), kbucket.PositionOf("k")
		key, _, _ := crypto.GenerateEd25519Key(nil)
		call := protocol.Poll{Keys: []protocol.KeyTag{protocol.TagOf(&position)}}
		// write stores under the watched key, and has the journal note so many other writes.
		write := func(others int) {
			e, err := protocol.Sign("test", key, protocol.Succeed(protocol.Header{}, protocol.Value, "k", "", time.Hour, time.Now()), nil)
			if err != nil || store.PutEntries(e) != nil {
				t.Error("the write failed", err)
			}
			j.note(make([]protocol.Address, others))
		}
		poll := func(want string) {
			t.Helper()
			start, reply := time.Now(), &protocol.Reply{}
			err := j.Answer(t.Context(), fair.Party{Peer: "asker"}, call, reply)
			if got := fmt.Sprint(len(reply.Entries), reply.Missed, time.Since(start)); err != nil || got != want {
				t.Fatalf("entries, missed and time are %s, %v; want %s", got, err, want)
			}
			call.Cursor = reply.Cursor
			time.Sleep(time.Millisecond) // so that the next write is a newer version
		}
		poll("0 true 0s")
		poll("0 false 7s")
		time.AfterFunc(time.Second, func() { write(0) })
		poll("1 false 1s")
		write(journalLength - 1)
		poll("1 false 0s")
		write(journalLength)
		poll("0 true 0s")
		time.Sleep(journalLife)
		write(0)
		poll("0 true 0s")
	})
}
