package watch

import (
	"sync"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/ringkad/ringkad/internal/task"
	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/protocol"
)

// inboxBytes is how far a reader may fall behind before it has to compare.
const inboxBytes = 4 << 20

// inbox holds what waits for one watch. Adding to it never blocks. It is safe for
// concurrent use.
type inbox struct {
	filled task.Signal

	mu sync.Mutex
	mail
}

type mail struct {
	entries []*protocol.Entry // not verified
	bytes   int
	// doubted has the holders that may have something which was not delivered.
	doubted map[peer.ID]*kbucket.Contact
	// searched says that there has been a search for holders, and found whom.
	searched bool
	found    []*kbucket.Contact
}

func (in *inbox) change(f func()) {
	in.mu.Lock()
	defer in.mu.Unlock()
	f()
	in.filled.Raise()
}

// put drops what does not fit, and doubts its sender instead.
func (in *inbox) put(from *kbucket.Contact, entries []*protocol.Entry) {
	full := false
	in.change(func() {
		for _, e := range entries {
			if full = in.bytes >= inboxBytes; full {
				return
			}
			in.entries, in.bytes = append(in.entries, e), in.bytes+e.Size()
		}
	})
	if full {
		in.doubt(from)
	}
}

func (in *inbox) doubt(holder *kbucket.Contact) {
	in.change(func() {
		if in.doubted == nil {
			in.doubted = map[peer.ID]*kbucket.Contact{}
		}
		in.doubted[holder.ID()] = holder
	})
}

func (in *inbox) locate(holders []*kbucket.Contact) {
	in.change(func() { in.searched, in.found = true, holders })
}

func (in *inbox) take() (m mail) {
	in.mu.Lock()
	defer in.mu.Unlock()
	m, in.mail = in.mail, mail{}
	return m
}

func (in *inbox) takeEntries() (entries []*protocol.Entry) {
	in.mu.Lock()
	defer in.mu.Unlock()
	entries, in.entries, in.bytes = in.entries, nil, 0
	return entries
}
