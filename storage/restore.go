package storage

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/sys/atomicwriter"
)

// draftDir is where a restore builds the data folder's contents. For as long as it
// exists, the folder does not open.
const draftDir = "restoring"

// ErrNotEmpty means that a restore would have overwritten something.
var ErrNotEmpty = errors.New("the data folder is not empty")

// Restoration fills a data folder from a backup.
type Restoration struct {
	// Dir must be empty, or not exist.
	Dir string
	// Files names those that the backup may bring.
	Files []string
	// Amend has the restored store before it takes its place.
	Amend func(*Store) error
}

// Run restores all of a backup, or leaves nothing.
func (r Restoration) Run(ctx context.Context, backup io.Reader) (err error) {
	if pid, locked := Owner(r.Dir); locked {
		return inUse(pid, r.Dir)
	} else if err := r.checkEmpty(); err != nil {
		return err // before the lock adds a file to someone's folder
	}
	_, absent := os.Lstat(r.Dir)
	held, err := makeAndLock(r.Dir)
	if err != nil {
		return err
	}
	defer func() {
		_ = os.Remove(filepath.Join(r.Dir, pidFile))
		if _ = held.Close(); err != nil {
			if _ = os.Remove(filepath.Join(r.Dir, lockFile)); absent != nil {
				_ = os.Remove(r.Dir)
			}
		}
	}()
	if err := r.checkEmpty(); err != nil {
		return err
	}
	if err = r.clear(); err == nil {
		err = r.build(ctx, backup)
	}
	if err != nil {
		return errors.Join(err, r.clear())
	}
	return nil
}

// contents names what a restore puts in the folder. The draft is last, as it marks
// the others as unfinished.
func (r Restoration) contents() []string { return slices.Concat(r.Files, []string{storeDir, draftDir}) }

func (r Restoration) checkEmpty() error {
	found, err := os.ReadDir(r.Dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	harmless := []string{lockFile, pidFile, "lost+found"}
	if restoring(r.Dir) {
		harmless = append(harmless, r.contents()...)
	}
	for _, file := range found {
		if !slices.Contains(harmless, file.Name()) {
			return fmt.Errorf("%w: %s has %s; move the folder aside, or restore to another", ErrNotEmpty, r.Dir, file.Name())
		}
	}
	return err
}

func restoring(dir string) bool {
	_, err := os.Lstat(filepath.Join(dir, draftDir))
	return err == nil
}

func (r Restoration) clear() error {
	for _, name := range r.contents() {
		if err := os.RemoveAll(filepath.Join(r.Dir, name)); err != nil {
			return err
		}
	}
	return nil
}

func (r Restoration) build(ctx context.Context, backup io.Reader) error {
	draft := filepath.Join(r.Dir, draftDir)
	if err := os.Mkdir(draft, 0o700); err != nil {
		return err
	}
	onDisk, err := openDisk(draft)
	if err != nil {
		return err
	}
	const format1 = archiveMagic + "1\n"
	in := bufio.NewReaderSize(backup, archiveBuffer)
	first, _ := in.Peek(len(format1)) // load finds what is wrong with it
	old := string(first) == format1
	if err := r.load(ctx, in, onDisk); err != nil {
		return errors.Join(err, onDisk.close())
	}
	s, err := start(Config{}, onDisk, nil)
	if err != nil {
		return err
	}
	if old {
		err = s.upgradeFrom1()
	}
	if err := errors.Join(err, r.Amend(s), s.Close(), ctx.Err()); err != nil {
		return err
	}
	if err := os.Rename(filepath.Join(draft, storeDir), filepath.Join(r.Dir, storeDir)); err != nil {
		return err
	}
	return os.Remove(draft)
}

func (r Restoration) load(ctx context.Context, backup io.Reader, to engine) error {
	rows := loader{to: to}
	if err := readArchive(backup, func(key string, value []byte) error {
		name, isFile := strings.CutPrefix(key, fileSpace)
		switch err := errors.Join(ctx.Err(), checkSpace(key)); {
		case err != nil:
			return err
		case !isFile:
			return rows.add(key, value)
		case !slices.Contains(r.Files, name):
			return fmt.Errorf("%w: it is damaged, with the unknown file %.40q", ErrBadBackup, name)
		}
		return atomicwriter.WriteFile(filepath.Join(r.Dir, name), value, 0o600)
	}); err != nil {
		return err
	}
	return rows.flush()
}

// loader writes rows as they are, their bookkeeping among them, a transaction at a time.
type loader struct {
	to      engine
	waiting []pair
	bytes   int
}

func (l *loader) add(key string, value []byte) error {
	l.waiting, l.bytes = append(l.waiting, pair{key, value}), l.bytes+len(key)+len(value)+changeBytes
	if l.bytes < batchBytes {
		return nil
	}
	return l.flush()
}

func (l *loader) flush() error {
	if free, err := l.to.free(); err != nil {
		return err
	} else if free < diskReserve {
		return diskFull(free, diskReserve)
	}
	rows := l.waiting
	l.waiting, l.bytes = nil, 0
	return l.to.update(func(t transaction) error {
		for _, row := range rows {
			if err := t.set(row.key, row.value); err != nil {
				return err
			}
		}
		return nil
	})
}
