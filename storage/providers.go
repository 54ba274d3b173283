package storage

import (
	"crypto/rand"
	"encoding/binary"
	"errors"
	"slices"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/protocol"
)

// providersPerSubnet is how many of one public subnet a list has, so that a crowd
// from a few cannot push out the rest.
const providersPerSubnet = 16

// providerGroup is the prefix of one subnet's providers of a key.
func providerGroup(key string, subnet kbucket.Subnet) string {
	const scatter = 0x9e3779b1 // odd, so no two collide; a random start then favours no kind of address
	return string(binary.BigEndian.AppendUint32([]byte(hashed(providerSpace, key)), uint32(subnet)*scatter))
}

func (a Access) providerKey(key string, provider peer.ID) string {
	return hashed(providerGroup(key, a.subnet), string(provider))
}

// PutProvider records, until it expires, that a peer provides each of some keys.
func (a Access) PutProvider(provider *kbucket.Contact, expires time.Time, keys ...string) error {
	r := row{expires.UnixNano(), provider.ID(), Source{Subnet: a.subnet}, protocol.MarshalContact(provider)}
	changes := make([]func(*batch) error, len(keys))
	for i, key := range keys {
		changes[i] = func(b *batch) error { return b.put(a.providerKey(key, provider.ID()), r, nil) }
	}
	return a.store.commit(changes...)
}

// DeleteProvider undoes PutProvider.
func (a Access) DeleteProvider(key string, provider peer.ID) error {
	return a.store.commit(func(b *batch) error {
		b.remove(a.providerKey(key, provider))
		return nil
	})
}

// Providers returns at most limit providers of key. The list starts at a random
// subnet, and within a crowded one at a random provider, so that all get their turn.
// It always has the asker if it is one, so that it can confirm its announcement.
func (a Access) Providers(key string, asker peer.ID, limit int) ([]*kbucket.Contact, error) {
	prefix := hashed(providerSpace, key)
	l := listing{now: a.store.Now(), limit: limit, groupBytes: len(providerGroup(key, 0)), own: a.providerKey(key, asker)}
	start := hashed(prefix, rand.Text())[:l.groupBytes]
	err := a.store.view(func(v snapshot) error {
		return errors.Join(getRow(v, l.own, l.now, l.add), l.walk(v, prefix, start, flushKey), l.walk(v, prefix, "", start))
	})
	// A provider that has moved has a record in each subnet, until the old one expires.
	latest := map[peer.ID]int64{}
	for _, r := range l.rows {
		latest[r.owner] = max(latest[r.owner], r.dropAt)
	}
	var providers []*kbucket.Contact
	for _, r := range l.rows {
		if latest[r.owner] == r.dropAt && err == nil {
			var c *kbucket.Contact
			c, err = protocol.UnmarshalContact(r.payload)
			providers, latest[r.owner] = append(providers, c), 0
		}
	}
	return providers, err
}

// listing collects the rows for one list of providers.
type listing struct {
	now               time.Time
	limit, groupBytes int
	own               string // the asker's key, which is read first
	rows              []row
}

func (l *listing) add(r row) error {
	r.payload = slices.Clone(r.payload)
	l.rows = append(l.rows, r)
	return nil
}

// walk takes whole subnets in one scan, and skips each that has too many after drawing from it.
func (l *listing) walk(v snapshot, prefix, from, to string) error {
	for len(l.rows) < l.limit {
		var group string
		var first int
		var crowded bool
		err := scanRows(v, prefix, from, l.now, func(key string, r row) error {
			if key[:l.groupBytes] != group {
				if group, first = key[:l.groupBytes], len(l.rows); key >= to || first == l.limit {
					return errStop
				}
			}
			if key == l.own {
				return nil
			} else if crowded = len(l.rows) == l.limit || !r.source.local() && len(l.rows)-first == providersPerSubnet; crowded {
				return errStop
			}
			return l.add(r)
		})
		if err != nil || !crowded {
			return err
		} else if err := l.redraw(v, group, first); err != nil {
			return err
		}
		from = pastAll(group)
	}
	return nil
}

// redraw replaces the rows from first on with as many from a random place in their group.
func (l *listing) redraw(v snapshot, group string, first int) error {
	end, start := len(l.rows), hashed(group, rand.Text())
	l.rows = l.rows[:first]
	scan := func(from, to string) error {
		return scanRows(v, group, from, l.now, func(key string, r row) error {
			if key >= to || len(l.rows) == end {
				return errStop
			} else if key == l.own {
				return nil
			}
			return l.add(r)
		})
	}
	return errors.Join(scan(start, flushKey), scan("", start))
}
