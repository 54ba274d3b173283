package replica

import (
	"crypto/sha256"
	"math"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/ringkad/ringkad/internal/ledger"
	"github.com/ringkad/ringkad/protocol"
)

// remembered is how many addresses a node never goes back on.
const remembered = 100_000

// memory holds the newest version that this node wrote or returned for each of
// its recent addresses. It is safe for concurrent use.
type memory struct {
	mu      sync.Mutex
	subkeys *simplelru.LRU[[16]byte, []mark] // the slices never change
	marks   int
}

// mark is what is left of an entry without its key, value and proof.
type mark struct {
	publisher peer.ID
	writer    string
	version   protocol.Version
	count     int64
	keepUntil int64 // Unix nanoseconds
	kind      protocol.Kind
	renewed   bool
}

func markOf(r ledger.Record) mark {
	return mark{r.Publisher, r.Writer, r.Version(), r.Count, r.KeepUntil.UnixNano(), r.Kind, r.Renewed}
}

func (m mark) record(key, subkey string) ledger.Record {
	return ledger.Record{Publisher: m.publisher, Digest: m.version.Digest, Missing: true, Header: protocol.Header{
		Kind: m.kind, Key: key, Subkey: subkey, Writer: m.writer, Count: m.count, Sequence: m.version.Sequence,
		Expires: time.Unix(0, m.version.Expires), KeepUntil: time.Unix(0, m.keepUntil), Renewed: m.renewed,
	}}
}

// unpack returns the marks that are still kept, of one publisher or of all.
func unpack(marks []mark, key, subkey string, by peer.ID, now time.Time) (records ledger.Records) {
	for _, k := range marks {
		if now.UnixNano() < k.keepUntil && (by == "" || k.publisher == by) {
			records = append(records, k.record(key, subkey))
		}
	}
	return records
}

func newMemory() *memory {
	// The bound is on marks, not subkeys, so remember does the evicting.
	subkeys, _ := simplelru.NewLRU[[16]byte, []mark](math.MaxInt, nil)
	return &memory{subkeys: subkeys}
}

func subkeyHash(key, subkey string) [16]byte {
	sum := sha256.Sum256([]byte(protocol.SubkeyAddress(key, subkey)))
	return [16]byte(sum[:])
}

// recall returns the versions that a read must not fall below.
func (m *memory) recall(call protocol.Read, now time.Time) ledger.Records {
	hash := subkeyHash(call.Key, call.Subkey)
	m.mu.Lock()
	marks, _ := m.subkeys.Get(hash)
	m.mu.Unlock()
	return unpack(marks, call.Key, call.Subkey, call.Publisher, now)
}

// remember takes signed records of one key and subkey.
func (m *memory) remember(now time.Time, records ...ledger.Record) {
	if len(records) == 0 {
		return
	}
	key, subkey := records[0].Key, records[0].Subkey
	hash := subkeyHash(key, subkey)
	m.mu.Lock()
	defer m.mu.Unlock()
	old, _ := m.subkeys.Get(hash)
	newest, changed := unpack(old, key, subkey, "", now), false
	for _, r := range records {
		changed = newest.Merge(r) || changed
	}
	if !changed {
		return
	}
	marks := make([]mark, len(newest))
	for i, r := range newest {
		marks[i] = markOf(r)
	}
	m.subkeys.Add(hash, marks)
	m.marks += len(marks) - len(old)
	for {
		_, oldest, _ := m.subkeys.GetOldest()
		if m.marks-len(oldest) < remembered {
			return
		}
		m.subkeys.RemoveOldest()
		m.marks -= len(oldest)
	}
}
