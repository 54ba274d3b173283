package replica

import (
	"crypto/sha256"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"github.com/libp2p/go-libp2p/core/peer"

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
	version   protocol.Version
	keepUntil int64 // Unix nanoseconds
	kind      protocol.Kind
	renewed   bool
}

func markOf(e *protocol.Entry) mark {
	return mark{e.Publisher, e.Version(), e.KeepUntil.UnixNano(), e.Kind, e.Renewed}
}

func (m mark) header() protocol.Header {
	return protocol.Header{
		Kind: m.kind, Sequence: m.version.Sequence, Renewed: m.renewed,
		Expires: time.Unix(0, m.version.Expires), KeepUntil: time.Unix(0, m.keepUntil),
	}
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

// recall returns the marks that a read must not fall below.
func (m *memory) recall(call protocol.Read, now time.Time) []mark {
	hash := subkeyHash(call.Key, call.Subkey)
	m.mu.Lock()
	marks, _ := m.subkeys.Get(hash)
	m.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(marks), func(k mark) bool {
		return now.UnixNano() >= k.keepUntil || call.Publisher != "" && k.publisher != call.Publisher
	})
}

// remember takes entries of one key and subkey.
func (m *memory) remember(now time.Time, entries ...*protocol.Entry) {
	if len(entries) == 0 {
		return
	}
	hash := subkeyHash(entries[0].Key, entries[0].Subkey)
	m.mu.Lock()
	defer m.mu.Unlock()
	old, _ := m.subkeys.Get(hash)
	newest := make(map[peer.ID]mark, len(old)+len(entries))
	for _, k := range old {
		if now.UnixNano() < k.keepUntil {
			newest[k.publisher] = k
		}
	}
	for _, e := range entries {
		if e.Version().Compare(newest[e.Publisher].version) > 0 {
			newest[e.Publisher] = markOf(e)
		}
	}
	marks := make([]mark, 0, len(newest))
	for _, k := range newest {
		marks = append(marks, k)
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
