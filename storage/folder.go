package storage

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/table"
	"github.com/dgraph-io/ristretto/v2/z"
	"github.com/moby/sys/atomicwriter"
)

// FormatVersion is the version of what this package writes to disk.
const FormatVersion = 2

const (
	storeDir   = "store"
	formatFile = "FORMAT"
)

// openDisk opens the store under a locked data folder. It refuses one that is
// damaged or from a later format.
func openDisk(dataDir string) (*disk, error) {
	dir := filepath.Join(dataDir, storeDir)
	if free, err := FreeBytes(dataDir); err != nil {
		return nil, err
	} else if free < diskFloor {
		return nil, diskFull(free, diskFloor)
	}
	if _, err := os.Stat(dir); errors.Is(err, fs.ErrNotExist) {
		if err := create(dir); err != nil {
			return nil, err
		}
	}
	d, err := checkAndOpen(dir)
	if err != nil && !errors.Is(err, ErrLaterFormat) && !errors.Is(err, fs.ErrPermission) {
		cause, _, _ := strings.Cut(err.Error(), "\n") // badger appends stack traces
		err = fmt.Errorf("%w: %s; restore it from a backup, or move %s aside: the peer then keeps its identity and contacts and fetches entries from its neighbours, but renews only what you publish again", ErrDamaged, cause, dir)
	}
	return d, err
}

func checkAndOpen(dir string) (*disk, error) {
	last := readMark(dir)
	if err := checkFormat(dir); err != nil {
		return nil, err
	}
	if err := checkTables(dir, last); err != nil {
		return nil, err
	}
	if err := removeEmptyLogs(dir); err != nil {
		return nil, err
	}
	db, err := badger.Open(badgerOptions(dir))
	if err != nil {
		return nil, err
	}
	d := &disk{db: db, dir: dir}
	err = d.view(func(v snapshot) (err error) {
		d.commits, err = readCounter(v, commitsKey)
		return err
	})
	if err == nil && d.commits < last.commits {
		err = fmt.Errorf("its last %d commits are missing from the log", last.commits-d.commits)
	}
	if err == nil {
		err = d.checkLog()
	}
	if err == nil {
		d.mark, err = os.OpenFile(filepath.Join(dir, markFile), os.O_CREATE|os.O_WRONLY, 0o600)
	}
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return d, nil
}

// create builds the store under another name, so that a store which exists is
// complete, and anything missing from it is damage.
func create(dir string) error {
	draft := dir + ".new"
	if err := os.RemoveAll(draft); err != nil {
		return err
	}
	// Go would have to clear a memtable that reused this one's, and so make it resident.
	db, err := badger.Open(badgerOptions(draft).WithMemTableSize(64 << 10).WithValueThreshold(1 << 10))
	if err != nil {
		return err
	}
	if err := db.Close(); err != nil {
		return err
	}
	if err := writeNumber(filepath.Join(draft, formatFile), FormatVersion); err != nil {
		return err
	}
	return os.Rename(draft, dir)
}

func checkFormat(dir string) error {
	version, err := readNumber(filepath.Join(dir, formatFile))
	if err == nil && version > FormatVersion {
		return fmt.Errorf("%w: %s has format %d and this ringkad reads format %d; upgrade ringkad", ErrLaterFormat, dir, version, FormatVersion)
	}
	return err
}

// checkTables finds what badger would not report. It starts afresh without a
// manifest, deletes the tables that a shortened one does not name, and panics
// in a goroutine of its own on a broken table.
func checkTables(dir string, last mark) error {
	file, err := os.Open(filepath.Join(dir, badger.ManifestFilename))
	if err != nil {
		return err
	}
	defer file.Close()
	manifest, size, err := badger.ReplayManifestFile(file, 0, badger.DefaultOptions(dir))
	if err != nil {
		return fmt.Errorf("%s: %w", file.Name(), err)
	}
	// A manifest also shrinks when badger rewrites it, but then names every table.
	if tables, _ := fs.Glob(os.DirFS(dir), "*.sst"); size < last.manifestBytes && len(tables) > len(manifest.Tables) {
		return fmt.Errorf("%s has %d good bytes, and had %d", file.Name(), size, last.manifestBytes)
	}
	for id := range manifest.Tables {
		name := table.NewFilename(id, dir)
		if err := checkTable(name); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}

func checkTable(name string) (err error) {
	file, err := z.OpenMmapFile(name, os.O_RDONLY, 0)
	if err != nil {
		return err
	}
	defer func() {
		if recover() != nil {
			err = errors.New("its index is unreadable")
		}
		_ = file.Close(-1) // it was only read
	}()
	t, err := table.OpenInMemoryTable(file.Data, 0, &table.Options{})
	if err != nil {
		return err
	}
	return t.VerifyChecksum()
}

// removeEmptyLogs clears up after a process that was killed as it created or
// deleted one. Badger would refuse to open.
func removeEmptyLogs(dir string) error {
	files, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	for _, file := range files {
		info, err := file.Info()
		if err != nil {
			return err
		}
		if ext := filepath.Ext(file.Name()); info.Size() == 0 && (ext == ".mem" || ext == ".vlog") {
			if err := os.Remove(filepath.Join(dir, file.Name())); err != nil {
				return err
			}
		}
	}
	return nil
}

func writeNumber(name string, n int64) error {
	return atomicwriter.WriteFile(name, fmt.Appendln(nil, n), 0o600)
}

func readNumber(name string) (int64, error) {
	text, err := os.ReadFile(name)
	if err != nil {
		return 0, err
	}
	n, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64)
	if err != nil || n < 1 {
		return 0, fmt.Errorf("%s does not hold a positive number", name)
	}
	return n, nil
}
