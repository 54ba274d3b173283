package storage

import (
	"encoding/binary"
	"fmt"
	"strings"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/ringkad/ringkad/protocol"
)

// Every key starts with the letter of its space.
const (
	entrySpace    = "e" // + address: a row of version and entry
	providerSpace = "p" // + position + scattered subnet + hash of the provider: a row with its contact
	recordSpace   = "r" // + position: a row with the value
	noteSpace     = "n" // + notebook + name: a row with no owner
	expirySpace   = "x" // + time + a row's key: nothing
	usageSpace    = "u" // + owner: a counter of its bytes
	sourceSpace   = "v" // + source: a counter of its bytes
	indexSpace    = "b" // + position + publisher + the rest of an address with a subkey: nothing
	totalKey      = "t" // a counter of all owners' bytes
	noteBytesKey  = "s" // a counter of the bytes in notes
	cellSpace     = "f" // + length + leading bytes of a position: a fingerprint
	commitsKey    = "c" // a counter of the commits on disk
	flushKey      = "~" // exists only while it is being dropped
)

// row is a payload in an envelope of local bookkeeping.
type row struct {
	dropAt  int64   // Unix nanoseconds; 0 is never
	owner   peer.ID // whose quota it counts against; empty for our own notes
	source  Source
	payload []byte
}

// sourced is the bit, in the length of a row's owner, that says that a source follows.
const sourced = 0x80

func (r row) kept(now time.Time) bool { return r.dropAt == 0 || now.UnixNano() < r.dropAt }

// cost is what a row counts against a quota: itself and its expiry key. It does not
// depend on the source, so a renewal costs nothing wherever it comes from.
func (r row) cost(key string) int64 {
	const overhead = 64
	return int64(2*len(key) + len(r.owner) + len(r.payload) + overhead)
}

func (r row) encode() []byte {
	b := binary.BigEndian.AppendUint64(make([]byte, 0, 9+len(r.owner)+sourceBytes+len(r.payload)), uint64(r.dropAt))
	if b = append(append(b, byte(len(r.owner))), r.owner...); !r.source.local() {
		b[8] |= sourced
		b = r.source.append(b)
	}
	return append(b, r.payload...)
}

// decodeRow returns a row whose payload is part of b.
func decodeRow(b []byte) (row, error) {
	if len(b) < 9 || len(b) < 9+int(b[8]&^sourced) {
		return row{}, errShortRow
	}
	end := 9 + int(b[8]&^sourced)
	r := row{dropAt: int64(binary.BigEndian.Uint64(b)), owner: peer.ID(b[9:end]), payload: b[end:]}
	if b[8]&sourced != 0 {
		if len(r.payload) < sourceBytes {
			return row{}, errShortRow
		}
		r.source, r.payload = decodeSource(r.payload), r.payload[sourceBytes:]
	}
	return r, nil
}

var errShortRow = fmt.Errorf("%w: a row is cut short", ErrDamaged)

// getRow calls found with the key's row, if it is still kept.
func getRow(v snapshot, key string, now time.Time, found func(row) error) error {
	return v.get(key, func(value []byte) error {
		r, err := decodeRow(value)
		if err != nil || !r.kept(now) {
			return err
		}
		return found(r)
	})
}

// scanRows visits the rows that are still kept.
func scanRows(v snapshot, prefix, from string, now time.Time, visit func(key string, r row) error) error {
	return v.scan(prefix, from, keptRows(now, visit))
}

func keptRows(now time.Time, visit func(key string, r row) error) func(string, []byte) error {
	return func(key string, value []byte) error {
		r, err := decodeRow(value)
		if err != nil || !r.kept(now) {
			return err
		}
		return visit(key, r)
	}
}

// after returns the first key that sorts behind key.
func after(key string) string { return key + "\x00" }

// pastAll returns a key behind all that start with prefix: none has 0xff so many times in a row.
func pastAll(prefix string) string { return prefix + strings.Repeat("\xff", 2*protocol.MaxKey) }

func expiryKey(dropAt int64, key string) string {
	return string(binary.BigEndian.AppendUint64([]byte(expirySpace), uint64(dropAt))) + key
}

func splitExpiryKey(key string) (dropAt int64, rowKey string) {
	return int64(binary.BigEndian.Uint64([]byte(key[1:9]))), key[9:]
}

func readCounter(v snapshot, key string) (n int64, err error) {
	err = v.get(key, func(value []byte) error {
		n, _ = binary.Varint(value)
		return nil
	})
	return n, err
}

// An entry's payload starts with its version, so that comparing stores never
// decodes an entry.
const versionBytes = 16 + len(protocol.Digest{})

func encodeEntry(e *protocol.Entry) []byte {
	v := e.Version()
	b := binary.BigEndian.AppendUint64(make([]byte, 0, versionBytes+e.Size()), v.Sequence)
	b = binary.BigEndian.AppendUint64(b, uint64(v.Expires))
	return append(append(b, v.Digest[:]...), e.Marshal()...)
}

func (r row) version() (protocol.Version, error) {
	if len(r.payload) < versionBytes {
		return protocol.Version{}, errShortRow
	}
	return protocol.Version{
		Sequence: binary.BigEndian.Uint64(r.payload),
		Expires:  int64(binary.BigEndian.Uint64(r.payload[8:])),
		Digest:   protocol.Digest(r.payload[16:]),
	}, nil
}

func (r row) entry() (*protocol.Entry, error) {
	e, err := protocol.UnmarshalEntry(r.payload[min(versionBytes, len(r.payload)):])
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	return e, nil
}
