package replica

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/ringkad/ringkad/internal/ledger"
	"github.com/ringkad/ringkad/protocol"
	"github.com/ringkad/ringkad/storage"
)

const (
	// idLife is how long an Add's ID keeps it from counting again.
	idLife = 30 * 24 * time.Hour

	sharesNotebook = "shares"
	writerNote     = "writer"
)

// shares is this node's own record of its shares in counters. Each version is noted
// before it is sent, with the IDs that it counts. Otherwise the add after one that
// failed half-way could get the same sequence, and either be lost.
type shares struct {
	notes storage.Notebook
	now   func() time.Time

	mu     sync.Mutex
	writer string // empty until it is needed
}

func shareNote(address protocol.Address) string { return "share/" + string(address) }

func idNote(address protocol.Address, id string) string {
	sum := sha256.Sum256([]byte(string(address) + id))
	return "id/" + string(sum[:16])
}

// writerID is drawn once for each store, so it is lost with the shares, and again
// after a restore.
func (s *shares) writerID() (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.writer != "" {
		return s.writer, nil
	}
	id, err := s.notes.Get(writerNote)
	if err == nil && id == nil {
		id = make([]byte, protocol.WriterBytes)
		_, _ = rand.Read(id) // never fails
		err = s.notes.Put(writerNote, id)
	}
	if err == nil {
		s.writer = string(id)
	}
	return s.writer, err
}

// load tells a job its writer, that writer's last share, and which IDs have counted.
func (s *shares) load(j *job) (err error) {
	if j.has(ledger.Add) {
		if j.Writer, err = s.writerID(); err != nil {
			return err
		}
	}
	j.Counted = map[string]int64{}
	for _, op := range j.ops {
		if op.ID == "" {
			continue
		} else if amount, err := s.notes.Get(idNote(j.address, op.ID)); err != nil {
			return err
		} else if amount != nil {
			j.Counted[op.ID], _ = binary.Varint(amount)
		}
	}
	note, err := s.notes.Get(shareNote(j.address))
	if note == nil {
		return err
	}
	e, err := protocol.UnmarshalEntry(note)
	if err != nil {
		return fmt.Errorf("%w: %w", storage.ErrDamaged, err)
	}
	j.Writer, j.Own = e.Writer, append(j.Own, ledger.RecordOf(e))
	return nil
}

func (s *shares) counted(j *job, id string, n int64) storage.Note {
	return storage.Note{Name: idNote(j.address, id), Value: binary.AppendVarint(nil, n), Until: s.now().Add(idLife)}
}

// noteAhead fails the jobs whose shares it cannot note.
func (s *shares) noteAhead(jobs []*job) {
	var noted []*job
	var groups [][]storage.Note
	for _, j := range jobs {
		j.recount(s.now())
		for _, p := range j.parcels {
			if j.Writer == "" || p.entry.Writer != j.Writer {
				continue
			}
			group := []storage.Note{{Name: shareNote(j.address), Value: p.entry.Marshal(), Until: p.entry.KeepUntil}}
			for id, n := range j.Counted {
				group = append(group, s.counted(j, id, n))
			}
			noted, groups = append(noted, j), append(groups, group)
		}
	}
	for i, err := range s.notes.PutGroups(groups) {
		noted[i].notedAhead, noted[i].err = err == nil, err
	}
}

// nameFailures gives each Add that has failed on its way an ID under which to retry it.
func (s *shares) nameFailures(jobs []*job) {
	var named []*Result
	var groups [][]storage.Note
	for _, j := range jobs {
		for _, op := range j.ops {
			result := op.result
			if op.Verb != ledger.Add || result.Err == nil || !errors.Is(result.Err, j.err) && !errors.Is(result.Err, j.cutOff) {
				continue
			}
			if result.RetryID = op.ID; op.ID != "" {
				continue
			}
			if result.RetryID = rand.Text(); j.notedAhead {
				named, groups = append(named, result), append(groups, []storage.Note{s.counted(j, result.RetryID, op.N)})
			}
		}
	}
	for i, err := range s.notes.PutGroups(groups) {
		if err != nil {
			named[i].RetryID = "" // under it the add would count twice
		}
	}
}
