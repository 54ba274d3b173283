package storage

import (
	"encoding/binary"
	"fmt"
	"strings"
	"time"

	"github.com/ringkad/ringkad/protocol"
)

// A transaction holds 15% of a memtable, 614 KiB, and 6,553 changes. A batch
// stops taking writes when one more of the largest still fits.
const (
	batchBytes = 384 << 10
	// changeBytes makes the limit on bytes a limit on changes too.
	changeBytes = 80
)

// batch is one transaction in the making. It keeps the indexes, the
// quotas' counters and the fingerprints in step with the rows.
type batch struct {
	txn    transaction
	config *Config
	free   int64
	now    time.Time

	counters  map[string]*counter
	cells     map[string]protocol.Fingerprint // changes, not totals
	stored    []protocol.Address
	bytes     int
	firstDrop int64 // the earliest end among the rows that were seen
	removed   bool
	err       error // the engine's first failure; it aborts the whole batch
}

type counter struct{ stored, value int64 }

func newBatch(txn transaction, config *Config, free int64, now time.Time) *batch {
	b := &batch{
		txn: txn, config: config, free: free, now: now, firstDrop: never,
		counters: map[string]*counter{}, cells: map[string]protocol.Fingerprint{},
	}
	b.counter(totalKey)
	b.counter(noteBytesKey)
	return b
}

func (b *batch) full() bool {
	return b.err != nil || b.bytes+2*changeBytes*(len(b.counters)+len(b.cells)) >= batchBytes
}

func (b *batch) must(err error) {
	if b.err == nil {
		b.err = err
	}
}

func (b *batch) set(key string, value []byte) {
	b.bytes += len(key) + len(value) + changeBytes
	b.must(b.txn.set(key, value))
}

func (b *batch) delete(key string) {
	b.bytes += len(key) + changeBytes
	b.must(b.txn.delete(key))
}

func (b *batch) counter(key string) *counter {
	if b.counters[key] == nil {
		n, err := readCounter(b.txn, key)
		b.must(err)
		b.counters[key] = &counter{n, n}
	}
	return b.counters[key]
}

// held returns the row under key, even if its time is past.
func (b *batch) held(key string) (r row, ok bool) {
	b.must(b.txn.get(key, func(value []byte) (err error) {
		r, err = decodeRow(append([]byte(nil), value...))
		ok = err == nil
		return err
	}))
	return r, ok
}

// put stores r under key, unless that would grow the store past a limit or
// keep says that the row which is there should stay.
func (b *batch) put(key string, r row, keep func(held row) bool) error {
	if !r.kept(b.now) {
		return ErrExpired
	}
	old, replacing := b.held(key)
	if replacing && old.kept(b.now) && keep != nil && keep(old) {
		return nil
	}
	growth, moved := r.cost(key), int64(0)
	if replacing {
		if growth -= old.cost(key); growth <= 0 {
			r.source = old.source // it passes unchecked, so it must not change whose share it takes
		} else if r.source != old.source {
			moved = old.cost(key)
		}
	}
	if err := b.admit(r, growth, moved); err != nil {
		return err
	}
	if replacing {
		b.forget(key, old)
	} else if item, ok := indexed(key, r); ok {
		b.set(item, nil)
	}
	b.place(key, r)
	return nil
}

// place writes a row, with its expiry and its accounts.
func (b *batch) place(key string, r row) {
	b.set(key, r.encode())
	b.account(key, r, +1)
	if r.dropAt != 0 {
		b.set(expiryKey(r.dropAt, key), nil)
		b.firstDrop = min(b.firstDrop, r.dropAt)
	}
}

// admit always allows a change that frees space, so a full store can be emptied. Moved
// is what the row's source takes over from another.
func (b *batch) admit(r row, growth, moved int64) error {
	total := b.counter(totalKey).value
	reserve := RoomFor(total, b.free).Reserve
	switch {
	case growth <= 0 || r.owner == "":
		return nil
	case b.free < reserve:
		return diskFull(b.free, reserve)
	case total+growth > b.config.Quota:
		return fmt.Errorf("%w: the holder's store is full at %s", ErrQuota, size(b.config.Quota))
	case b.counter(usageSpace+string(r.owner)).value+growth > b.config.PublisherQuota:
		return fmt.Errorf("%w: the holder keeps at most %s for each", ErrPublisherQuota, size(b.config.PublisherQuota))
	}
	// A disk that is smaller than the quota is shared in the same way.
	return b.admitSource(r.source, growth+moved, min(b.config.Quota, total+b.free-reserve))
}

func (b *batch) remove(key string) {
	if old, ok := b.held(key); ok {
		b.forget(key, old)
		b.delete(key)
		if item, ok := indexed(key, old); ok {
			b.delete(item)
		}
	}
}

// forget takes a row out of the bookkeeping.
func (b *batch) forget(key string, r row) {
	b.removed = true
	b.account(key, r, -1)
	if r.dropAt != 0 {
		b.delete(expiryKey(r.dropAt, key))
	}
}

func (b *batch) account(key string, r row, sign int64) {
	cost := sign * r.cost(key)
	if r.owner == "" {
		b.counter(noteBytesKey).value += cost
		return
	}
	b.counter(totalKey).value += cost
	b.counter(usageSpace + string(r.owner)).value += cost
	if !r.source.local() {
		b.counter(r.source.counterKey()).value += cost
	}
	if address, ok := strings.CutPrefix(key, entrySpace); ok {
		version, err := r.version()
		b.must(err)
		change := version.Digest.Fingerprint()
		if sign < 0 {
			change = protocol.Fingerprint{}.Minus(change)
		} else {
			b.stored = append(b.stored, protocol.Address(address))
		}
		for length := 1; length <= cellBytes; length++ {
			cell := cellKey(address[:length])
			b.cells[cell] = b.cells[cell].Plus(change)
		}
	}
}

// sweep removes rows whose time has come, and notes when the next one's does.
func (b *batch) sweep() {
	const most = 1024
	var due []string
	b.must(b.txn.scan(expirySpace, "", func(key string, _ []byte) error {
		if dropAt, _ := splitExpiryKey(key); dropAt > b.now.UnixNano() || len(due) == most {
			b.firstDrop = dropAt
			return errStop
		}
		due = append(due, key)
		return nil
	}))
	for _, key := range due {
		dropAt, rowKey := splitExpiryKey(key)
		if b.full() {
			b.firstDrop = dropAt
			return
		}
		b.remove(rowKey)
	}
}

// finish writes the counters and fingerprints that changed.
func (b *batch) finish() error {
	for key, c := range b.counters {
		switch c.value {
		case c.stored:
		case 0:
			b.delete(key)
		default:
			b.set(key, binary.AppendVarint(nil, c.value))
		}
	}
	for key, change := range b.cells {
		b.must(b.txn.get(key, func(value []byte) error {
			stored, err := decodeCell(value)
			change = change.Plus(stored)
			return err
		}))
		if change.Count == 0 {
			b.delete(key)
		} else {
			b.set(key, encodeCell(change))
		}
	}
	return b.err
}
