package storage

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/options"
)

const (
	memtableBytes = 4 << 20
	// Badger keeps about nine buffers of twice a table's size while it compacts, and
	// triples one that a memtable overflows. So all tables are of this size.
	tableBytes = 3 << 20

	// A row of logAbove bytes goes to badger's value log, and is written once. In the
	// tree every compaction would write it again, and syncs would wait behind that.
	logAbove     = 8 << 10
	logFileBytes = 16 << 20

	// compactAbove is the least garbage that is worth a full compaction.
	compactAbove = 2 * memtableBytes
)

// disk is the engine on badger.
type disk struct {
	db      *badger.DB
	dir     string
	mark    *os.File
	commits int64
}

// badgerOptions tunes badger for a small resident size.
func badgerOptions(dir string) badger.Options {
	o := badger.DefaultOptions(dir)
	o.BaseTableSize, o.TableSizeMultiplier = tableBytes, 1
	return o.
		WithSyncWrites(true).
		WithDetectConflicts(false). // there is one writer
		WithMemTableSize(memtableBytes).
		WithNumMemtables(2).
		WithValueThreshold(logAbove).
		WithValueLogFileSize(logFileBytes).
		WithVerifyValueChecksum(true).
		WithCompression(options.None).
		WithBlockCacheSize(0).
		WithNumCompactors(2).
		WithMetricsEnabled(false).
		WithLogger(nil)
}

func (d *disk) view(f func(snapshot) error) error {
	return d.db.View(func(txn *badger.Txn) error { return f(&diskTxn{txn: txn}) })
}

func (d *disk) update(f func(transaction) error) error {
	t := &diskTxn{}
	if err := d.db.Update(func(txn *badger.Txn) error {
		t.txn = txn
		if err := f(t); err != nil || !t.changed {
			return err
		}
		return t.set(commitsKey, binary.AppendVarint(nil, d.commits+1))
	}); err != nil || !t.changed {
		return err
	}
	d.commits++
	d.writeMark()
	return nil
}

func (d *disk) free() (int64, error) { return FreeBytes(d.dir) }

// compact makes badger drop what is deleted, which by itself it does only as
// new writes push old ones down. It waits until most of the store is garbage,
// so its cost is in proportion to what was deleted.
func (d *disk) compact(liveBytes int64) error {
	var onDisk int64
	for _, level := range d.db.Levels() {
		onDisk += level.Size
	}
	logs, _ := fs.Glob(os.DirFS(d.dir), "*.vlog")
	if onDisk += int64(max(0, len(logs)-1)) * logFileBytes; onDisk < 2*liveBytes+compactAbove {
		return nil
	}
	// Dropping a prefix that exists is badger's only way to flush the
	// memtable, where the deletions wait.
	if err := d.update(func(t transaction) error { return t.set(flushKey, nil) }); err != nil {
		return err
	}
	if err := d.db.DropPrefix([]byte(flushKey)); err != nil {
		return err
	}
	// Badger learns what in the log is garbage only as the tree is compacted.
	err := d.db.Flatten(1)
	for err == nil {
		if free, _ := d.free(); free < diskFloor { // it moves the live rows of a file to the newest
			return diskFull(free, diskFloor)
		}
		err = d.db.RunValueLogGC(0.5)
	}
	if errors.Is(err, badger.ErrNoRewrite) {
		return nil
	}
	return err
}

// checkLog reads every row that is in the value log. Badger gives an empty value,
// and no error, for one that is missing or fails its checksum.
func (d *disk) checkLog() error {
	return d.db.View(func(txn *badger.Txn) error {
		it := txn.NewIterator(badger.IteratorOptions{})
		defer it.Close()
		for it.Rewind(); it.Valid(); it.Next() {
			if item := it.Item(); item.EstimatedSize() >= logAbove {
				if err := item.Value(func(value []byte) error {
					_, err := decodeRow(value)
					return err
				}); err != nil {
					return errors.New("a value is missing from the *.vlog files, or fails its checksum")
				}
			}
		}
		return nil
	})
}

func (d *disk) close() error {
	defer d.mark.Close()
	// Closing writes the memtable out, which on a full disk kills the process.
	if free, err := d.free(); err == nil && free < 2*memtableBytes {
		return fmt.Errorf("the store was left open, with nothing lost: %w", diskFull(free, diskFloor))
	}
	defer d.writeMark()
	return d.db.Close()
}

type diskTxn struct {
	txn     *badger.Txn
	changed bool
}

func (t *diskTxn) get(key string, found func([]byte) error) error {
	item, err := t.txn.Get([]byte(key))
	if errors.Is(err, badger.ErrKeyNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	var collected bool
	err = item.Value(func(value []byte) error {
		if collected = len(value) == 0 && item.EstimatedSize() >= logAbove; collected {
			return nil
		}
		return found(value)
	})
	// Only for an iterator does badger keep a log file whose rows it has just moved.
	if collected {
		return t.scan(key, key, func(_ string, value []byte) error { return cmp.Or(found(value), errStop) })
	}
	return err
}

func (t *diskTxn) scan(prefix, from string, visit func(string, []byte) error) error {
	return t.walk(badger.IteratorOptions{Prefix: []byte(prefix)}, max(prefix, from), visit)
}

func (t *diskTxn) scanBack(prefix, below string, visit func(string, []byte) error) error {
	return t.walk(badger.IteratorOptions{Prefix: []byte(prefix), Reverse: true}, below, except(below, visit))
}

func (t *diskTxn) walk(options badger.IteratorOptions, start string, visit func(string, []byte) error) error {
	it := t.txn.NewIterator(options)
	defer it.Close()
	for it.Seek([]byte(start)); it.Valid(); it.Next() {
		item := it.Item()
		if err := item.Value(func(value []byte) error { return visit(string(item.Key()), value) }); err != nil {
			return ignoreStop(err)
		}
	}
	return nil
}

func (t *diskTxn) set(key string, value []byte) error {
	t.changed = true
	return t.txn.Set([]byte(key), value)
}

func (t *diskTxn) delete(key string) error {
	t.changed = true
	return t.txn.Delete([]byte(key))
}
