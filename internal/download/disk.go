package download

import (
	"errors"
	"io"
	"os"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/ringkad/ringkad/internal/unixfs"
)

const (
	// Syncs that wait together share the disk's commits.
	syncsAtOnce = 64
	// syncEvery bytes of a large file start a sync, so that the last is short.
	syncEvery = 16 << 20
	// Past directAbove, whole chunks go straight to the disk. Filling the page cache
	// can cost as much as receiving them, and pushes out what others are using.
	directAbove, directChunk = 8 << 20, 1 << 20
)

// disk has the files of one download that are open, and syncs them beside it.
type disk struct {
	stage *stage
	open  map[*diskFile]bool
	syncs errgroup.Group
}

func newDisk(s *stage) *disk {
	d := &disk{stage: s, open: map[*diskFile]bool{}}
	d.syncs.SetLimit(syncsAtOnce)
	return d
}

// finish returns once every closed file is on disk, and closes those that are unfinished.
func (d *disk) finish() error {
	err := d.syncs.Wait()
	for f := range d.open {
		_ = f.release()
	}
	return err
}

// diskFile is opened at its first use.
type diskFile struct {
	disk *disk
	name string
	file *os.File
	had  int64 // bytes from an earlier try

	direct   *os.File // the same file, for whole chunks; nil until the first
	noDirect bool

	unsynced int
	syncing  sync.Mutex
}

func (f *diskFile) ready() (err error) {
	if f.file != nil {
		return nil
	}
	flags := os.O_RDWR | os.O_CREATE
	if !f.disk.stage.resumed {
		flags |= os.O_EXCL // two names that this disk takes for one are an error, not a mix
	}
	if f.file, err = f.disk.stage.root.OpenFile(f.name, flags, 0o666); err != nil {
		return err
	}
	if f.disk.open[f] = true; f.disk.stage.resumed {
		f.had, err = f.file.Seek(0, io.SeekEnd)
	}
	return err
}

func (f *diskFile) existing(offset, size int64) []byte {
	if !f.disk.stage.resumed || f.ready() != nil { // the write reports it
		return nil
	}
	if size == unknown {
		size = f.had
	}
	if size > unixfs.MaxBlock || offset+size > f.had {
		return nil
	}
	data := make([]byte, size)
	if _, err := f.file.ReadAt(data, offset); err != nil {
		return nil
	}
	return data
}

func (f *diskFile) write(offset int64, data []byte) error {
	if err := f.ready(); err != nil {
		return err
	}
	if f.writeDirect(offset, data) {
		return nil
	}
	_, err := f.file.WriteAt(data, offset)
	if f.unsynced += len(data); f.unsynced >= syncEvery && f.syncing.TryLock() {
		f.unsynced = 0
		f.disk.syncs.Go(func() error {
			defer f.syncing.Unlock()
			return f.file.Sync()
		})
	}
	return err
}

// writeDirect gives up for good at any error, such as a disk that cannot do it or
// a buffer that is not aligned. A real one comes again in the plain write.
func (f *diskFile) writeDirect(offset int64, data []byte) bool {
	if directFlag == 0 || f.noDirect || offset < directAbove || offset%directChunk != 0 || len(data) != directChunk {
		return false
	}
	var err error
	if f.direct == nil {
		f.direct, err = f.disk.stage.root.OpenFile(f.name, os.O_WRONLY|directFlag, 0)
	}
	if err == nil {
		_, err = f.direct.WriteAt(data, offset)
	}
	f.noDirect = err != nil
	return err == nil
}

// release closes the file's descriptors.
func (f *diskFile) release() error {
	if f.direct != nil {
		return errors.Join(f.direct.Close(), f.file.Close())
	}
	return f.file.Close()
}

func (f *diskFile) close(size int64) (err error) {
	if err = f.ready(); err == nil && f.had > size {
		err = f.file.Truncate(size)
	}
	if err == nil {
		delete(f.disk.open, f)
		f.disk.syncs.Go(func() error {
			f.syncing.Lock()
			defer f.syncing.Unlock()
			return errors.Join(f.file.Sync(), f.release())
		})
	}
	return err
}
