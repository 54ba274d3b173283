package replica

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ringkad/ringkad/internal/ledger"
	"github.com/ringkad/ringkad/internal/overlay"
	"github.com/ringkad/ringkad/internal/task"
	"github.com/ringkad/ringkad/protocol"
	"github.com/ringkad/ringkad/storage"
)

const (
	restoredNote = "restored"
	// retiredNotes has the last shares of the writers from before a restore.
	retiredNotes = "retired/"

	resendRetry = time.Minute
)

// MarkRestored prepares a store that came from a backup. Its writer may have gone on
// since, so its shares are retired and a new writer is drawn. The IDs of adds stay.
func MarkRestored(store *storage.Store) error {
	notes := store.Notebook(sharesNotebook)
	current := notes.Section(shareNote(""))
	if err := eachShare(current, func(names []string, page []*protocol.Entry) error {
		retired := make([]storage.Note, len(page))
		for i, e := range page {
			retired[i] = storage.Note{Name: retiredNotes + string(e.Address()), Value: e.Marshal(), Until: e.KeepUntil}
		}
		return cmp.Or(notes.PutAll(retired...), current.DeleteAll(names...))
	}); err != nil {
		return err
	}
	return errors.Join(notes.Delete(writerNote), notes.Put(restoredNote, []byte{1}))
}

// Restored reports whether the store has ever been through MarkRestored.
func (r *Replicas) Restored() (bool, error) {
	mark, err := r.shares.notes.Get(restoredNote)
	return mark != nil, err
}

// eachShare visits every page of shares, and returns the first failure.
func eachShare(notes storage.Notebook, visit func(names []string, page []*protocol.Entry) error) (failure error) {
	err := notes.Each(func([]byte) bool { return true }, func(page []storage.Note) bool {
		names, entries := make([]string, len(page)), make([]*protocol.Entry, len(page))
		for i, note := range page {
			e, err := protocol.UnmarshalEntry(note.Value)
			if names[i], entries[i] = note.Name, e; err != nil {
				failure = fmt.Errorf("%w: %w", storage.ErrDamaged, err)
				return false
			}
		}
		failure = cmp.Or(failure, visit(names, entries))
		return !errors.Is(failure, context.Canceled)
	})
	return cmp.Or(failure, err)
}

// resendRetired gets each retired share to its holders, as it was signed, so that
// any later version beats it. It may count an add that had failed, and that a retry
// will now take for done.
func (r *Replicas) resendRetired(ctx context.Context) {
	notes := r.shares.notes.Section(retiredNotes)
	for first := true; first || task.Sleep(ctx, resendRetry); first = false {
		err := eachShare(notes, func(names []string, page []*protocol.Entry) error {
			var cutOff overlay.CutOffLatch
			failures := task.Map(page, jobsAtOnce, func(e *protocol.Entry) error {
				j := &job{call: protocol.Read{Key: e.Key, Subkey: e.Subkey, Publisher: e.Publisher, NoValues: true}}
				if !e.KeepUntil.After(r.Store.Now()) {
					return nil
				}
				return r.write(ctx, &parcel{job: j, entry: e}, &cutOff)
			})
			var sent []string
			for i, err := range failures {
				if err == nil {
					sent = append(sent, names[i])
				}
			}
			return cmp.Or(notes.DeleteAll(sent...), ctx.Err(), cmp.Or(failures...))
		})
		if err == nil {
			return
		} else if first && ctx.Err() == nil {
			r.Log.Warn("could not send the restored counts, and will try again", "error", err)
		}
	}
}

// recount gives the publisher's count to a repeated Add that a retired writer had
// counted. The ledger knows only that the present writer has no share.
func (j *job) recount(now time.Time) {
	for _, s := range j.ops {
		if s.Verb != ledger.Add || !slices.ContainsFunc(s.result.Records, func(r ledger.Record) bool { return r.Sequence == 0 }) {
			continue
		}
		if live, err := j.Records.Live(j.Publisher, now); err == nil && len(live) == 1 && live[0].Kind == protocol.Counter {
			s.result.Records = live
		}
	}
}
