package storage

import (
	"errors"
	"strings"
	"sync/atomic"

	"github.com/tidwall/btree"
)

// engine is an ordered map of bytes with snapshots and atomic updates. Views
// may run at any time; only the writer updates.
type engine interface {
	view(func(snapshot) error) error
	update(func(transaction) error) error
	// free returns the bytes left on the medium.
	free() (int64, error)
	// compact gives back the space of deleted rows, if that is worth the work.
	compact(liveBytes int64) error
	close() error
}

// snapshot is a consistent view. Values are valid only during the callback.
type snapshot interface {
	// get calls found with the key's value, if there is one.
	get(key string, found func(value []byte) error) error
	// scan visits the keys that have the prefix, in order, starting at from,
	// until visit returns an error. errStop ends it without one.
	scan(prefix, from string, visit func(key string, value []byte) error) error
	// scanBack is scan downwards, from the last key that sorts before below.
	scanBack(prefix, below string, visit func(key string, value []byte) error) error
}

type transaction interface {
	snapshot
	set(key string, value []byte) error
	delete(key string) error
}

var errStop = errors.New("stop the scan")

func ignoreStop(err error) error {
	if errors.Is(err, errStop) {
		return nil
	}
	return err
}

func except(skipped string, visit func(string, []byte) error) func(string, []byte) error {
	return func(key string, value []byte) error {
		if key == skipped {
			return nil
		}
		return visit(key, value)
	}
}

// memory is the engine of a node with no data folder. An idle badger holds
// megabytes and a dozen goroutines, too much for thousands of nodes in a process.
type memory struct {
	current atomic.Pointer[tree] // never changed once it is stored here
}

type tree struct{ rows *btree.BTreeG[pair] }

type pair struct {
	key   string
	value []byte
}

func newMemory() *memory {
	var m memory
	m.current.Store(&tree{btree.NewBTreeG(func(a, b pair) bool { return a.key < b.key })})
	return &m
}

func (m *memory) view(f func(snapshot) error) error { return f(m.current.Load()) }

func (m *memory) update(f func(transaction) error) error {
	next := &tree{m.current.Load().rows.Copy()}
	if err := f(next); err != nil {
		return err
	}
	m.current.Store(next)
	return nil
}

func (*memory) free() (int64, error) { return 1 << 62, nil }
func (*memory) compact(int64) error  { return nil }
func (*memory) close() error         { return nil }

func (t *tree) get(key string, found func([]byte) error) error {
	if p, ok := t.rows.Get(pair{key: key}); ok {
		return found(p.value)
	}
	return nil
}

func (t *tree) scan(prefix, from string, visit func(string, []byte) error) error {
	return walk(t.rows.Ascend, prefix, max(prefix, from), visit)
}

func (t *tree) scanBack(prefix, below string, visit func(string, []byte) error) error {
	return walk(t.rows.Descend, prefix, below, except(below, visit))
}

func walk(order func(pair, func(pair) bool), prefix, start string, visit func(string, []byte) error) (err error) {
	order(pair{key: start}, func(p pair) bool {
		if !strings.HasPrefix(p.key, prefix) {
			return false
		}
		err = visit(p.key, p.value)
		return err == nil
	})
	return ignoreStop(err)
}

func (t *tree) set(key string, value []byte) error {
	t.rows.Set(pair{key, value})
	return nil
}

func (t *tree) delete(key string) error {
	t.rows.Delete(pair{key: key})
	return nil
}
