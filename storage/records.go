package storage

import (
	"crypto/rand"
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
func (s *Store) PutRecord(r protocol.Record, sender peer.ID, expires time.Time, beats func(held []byte) bool) error {
	return s.commit(func(b *batch) error {
		var beaten bool
		err := b.put(hashed(recordSpace, r.Key), row{expires.UnixNano(), sender, r.Value}, func(held row) bool {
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

func providerKey(key string, provider peer.ID) string {
	return hashed(hashed(providerSpace, key), string(provider))
}

// PutProvider records, until it expires, that a peer provides each of some keys.
func (s *Store) PutProvider(provider *kbucket.Contact, expires time.Time, keys ...string) error {
	r := row{expires.UnixNano(), provider.ID(), protocol.MarshalContact(provider)}
	changes := make([]func(*batch) error, len(keys))
	for i, key := range keys {
		changes[i] = func(b *batch) error { return b.put(providerKey(key, provider.ID()), r, nil) }
	}
	return s.commit(changes...)
}

// DeleteProvider undoes PutProvider.
func (s *Store) DeleteProvider(key string, provider peer.ID) error {
	return s.commit(func(b *batch) error {
		b.remove(providerKey(key, provider))
		return nil
	})
}

// Providers returns at most limit providers of key. The list starts at a
// random one, so that all of a crowd get their turn, and always has the asker
// if it is one, so that it can confirm its announcement.
func (s *Store) Providers(key string, asker peer.ID, limit int) (providers []*kbucket.Contact, err error) {
	add := func(r row) error {
		c, err := protocol.UnmarshalContact(r.payload)
		providers = append(providers, c)
		return err
	}
	prefix, now := hashed(providerSpace, key), s.Now()
	start := hashed(prefix, rand.Text())
	err = s.view(func(v snapshot) error {
		scan := func(from, to string) error {
			return scanRows(v, prefix, from, now, func(key string, r row) error {
				if key >= to || len(providers) == limit {
					return errStop
				} else if r.owner == asker {
					return nil
				}
				return add(r)
			})
		}
		return errors.Join(getRow(v, providerKey(key, asker), now, add), scan(start, flushKey), scan("", start))
	})
	return providers, err
}
