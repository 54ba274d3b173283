package name

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/ipfs/boxo/ipns"
	"github.com/libp2p/go-libp2p/core/crypto"

	"github.com/ringkad/ringkad/internal/kad"
	"github.com/ringkad/ringkad/node"
	"github.com/ringkad/ringkad/storage"
)

// publication is a record that the node keeps alive.
type publication struct {
	Record
	key      crypto.PrivKey
	lifetime time.Duration
}

// note is a publication in the store.
type note struct {
	Signed   []byte        `json:"record"`
	Key      []byte        `json:"key"`
	Lifetime time.Duration `json:"lifetime_ns"`
}

// successor uses the clock to get above the records that have expired, which a
// machine that still has them could bring back.
func successor(last uint64, now time.Time) (uint64, error) {
	if last >= math.MaxInt64 { // records hold it signed
		return 0, errors.New("the name has reached the highest sequence number; use another key")
	}
	return max(last+1, uint64(max(0, now.UnixMicro()))), nil
}

// whyStop returns the reason not to republish p, or "". Under a contested key a record
// that the servers have dropped may have been replaced by one that left no trace either.
func (p publication) whyStop(theirs Record, contested bool, now time.Time) string {
	switch {
	case theirs.Sequence > p.Sequence, theirs.Sequence == p.Sequence && (theirs.Value == nil || theirs.Value.String() != p.Value.String()):
		return "another peer has published it since"
	case contested && theirs.Sequence < p.Sequence && !now.Before(p.Expires.Add(min(0, kad.RecordLife-p.lifetime))):
		return "it expired while this peer was away, and may have been replaced; publish it again"
	}
	return ""
}

// sign returns p for the swarm, and for the store.
func (p publication) sign() (signed, stored []byte, err error) {
	record, err := ipns.NewRecord(p.key, p.Value, p.Sequence, p.Expires, p.TTL)
	if err == nil {
		signed, err = ipns.MarshalRecord(record)
	}
	if errors.Is(err, ipns.ErrRecordSize) || len(signed) > ipns.MaxRecordSize {
		return nil, nil, fmt.Errorf("%w: the path is too long for a record of 10 KiB", node.ErrInvalid)
	}
	key, keyErr := crypto.MarshalPrivateKey(p.key)
	stored, noteErr := json.Marshal(note{signed, key, p.lifetime})
	return signed, stored, cmp.Or(err, keyErr, noteErr)
}

// load returns node.ErrNotFound if the name is not republished.
func (s *Service) load(name ipns.Name) (p publication, err error) {
	stored, ok, err := s.own.Get(string(name.RoutingKey()))
	if !ok {
		return p, cmp.Or(err, node.ErrNotFound)
	}
	var n note
	var errs [3]error
	errs[0] = json.Unmarshal(stored, &n)
	p.Record, errs[1] = decode(name, n.Signed)
	p.key, errs[2] = crypto.UnmarshalPrivateKey(n.Key)
	if p.lifetime, err = n.Lifetime, cmp.Or(errs[:]...); err != nil {
		return p, fmt.Errorf("%w: the name %s: %w", storage.ErrDamaged, name, err)
	}
	return p, nil
}

// decode leaves Value nil if that is no path, since such a record can still be replaced.
func decode(name ipns.Name, signed []byte) (Record, error) {
	record, err := ipns.UnmarshalRecord(signed)
	if err != nil {
		return Record{}, err
	}
	r := Record{Name: name}
	r.Value, _ = record.Value()
	r.TTL, _ = record.TTL() // it is optional
	r.Sequence, err = record.Sequence()
	if err == nil {
		r.Expires, err = record.Validity()
	}
	return r, err
}
