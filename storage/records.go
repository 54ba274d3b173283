package storage

import (
	"errors"
	"slices"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/protocol"
)

// ErrBetterRecord means that the record which is held wins over the new one.
var ErrBetterRecord = errors.New("a better record is already held")

func hashed(space, key string) string {
	position := kbucket.PositionOf(key)
	return space + string(position[:])
}

// PutRecord stores a value record for sender until it expires, unless beats
// says that the one held is better. Beats runs on the writer.
func (a Access) PutRecord(r protocol.Record, sender peer.ID, expires time.Time, beats func(held []byte) bool) error {
	return a.store.commit(func(b *batch) error {
		var beaten bool
		err := b.put(hashed(recordSpace, r.Key), row{expires.UnixNano(), sender, Source{Subnet: a.subnet}, r.Value}, func(held row) bool {
			beaten = beats(held.payload)
			return beaten
		})
		if beaten {
			return ErrBetterRecord
		}
		return err
	})
}

// Record returns the value record under key, or nil.
func (s *Store) Record(key string) (record *protocol.Record, err error) {
	err = s.view(func(v snapshot) error {
		return getRow(v, hashed(recordSpace, key), s.Now(), func(r row) error {
			record = &protocol.Record{Key: key, Value: slices.Clone(r.payload)}
			return nil
		})
	})
	return record, err
}
