// Package storage keeps what a node holds: entries with their range
// fingerprints, provider and value records, and the node's own notes.
//
// One goroutine does all writing. It folds the writes that are waiting into
// one synced transaction and acknowledges them after it commits, so a write
// that returned nil survives a power cut. Reads never return what has expired.
package storage

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/gofrs/flock"

	"github.com/ringkad/ringkad/internal/task"
	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/protocol"
)

// The quotas of a Config that names none.
const (
	DefaultQuota          = 8 << 30
	DefaultPublisherQuota = 2 << 30
)

// Badger writes through sparse mappings, so a full disk kills the process
// instead of failing a write. These margins keep it from getting there.
const (
	// diskReserve is room for the memtables and a compaction. The tables of a
	// large store are larger, so a sixteenth of its size comes on top.
	diskReserve = 64 << 20
	// diskFloor is where even deletions and bookkeeping stop.
	diskFloor = 24 << 20
)

// The causes of failure that a caller may want to tell apart.
var (
	ErrLocked      = errors.New("the data folder is in use")
	ErrDamaged     = errors.New("the data folder is damaged")
	ErrLaterFormat = errors.New("the data folder is from a later ringkad")
	ErrDiskFull    = errors.New("the disk is nearly full")
	ErrQuota       = errors.New("over quota")
	ErrExpired     = errors.New("already expired by the holder's clock")
)

func diskFull(free, needed int64) error {
	return fmt.Errorf("%w: %s is free and ringkad needs %s; free some space", ErrDiskFull, size(free), size(needed))
}

func size(bytes int64) string { return humanize.IBytes(uint64(bytes)) }

// Config holds a store's options. The zero value works.
type Config struct {
	// Dir is the data folder, made if need be. Empty keeps everything in memory.
	Dir string
	// Quota bounds the bytes held for the swarm, and PublisherQuota those held
	// for any one publisher. At a quota nothing is evicted; writes that would
	// grow the store are refused.
	Quota, PublisherQuota int64
	// Now is the clock by which things expire. Nil is time.Now.
	Now func() time.Time
}

// Store is a node's storage. It is safe for concurrent use.
type Store struct {
	Access
	config   Config
	engine   engine
	lock     *flock.Flock // nil in memory
	tasks    *task.Group  // the writer, and every view in progress
	writes   chan *write
	bytes    atomic.Int64 // the committed total that counts against the quota
	changes  atomic.Uint64
	observer atomic.Pointer[func([]protocol.Address)]
}

// Open opens the store, and holds its folder against other processes until Close.
func Open(config Config) (*Store, error) {
	if config.Dir == "" {
		return start(config, newMemory(), nil)
	}
	held, err := makeAndLock(config.Dir)
	if err != nil {
		return nil, err
	}
	if restoring(config.Dir) {
		return nil, errors.Join(fmt.Errorf("%w: a restore to %s was interrupted; restore again", ErrDamaged, config.Dir), held.Close())
	}
	onDisk, err := openDisk(config.Dir)
	if err != nil {
		return nil, errors.Join(err, held.Close())
	}
	s, err := start(config, onDisk, held)
	if err != nil {
		return nil, err
	} else if err := s.upgradeFolder(); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func start(config Config, e engine, held *flock.Flock) (*Store, error) {
	config.Quota = cmp.Or(config.Quota, DefaultQuota)
	config.PublisherQuota = cmp.Or(config.PublisherQuota, DefaultPublisherQuota)
	if config.Now == nil {
		config.Now = time.Now
	}
	s := &Store{config: config, engine: e, lock: held, tasks: task.NewGroup(), writes: make(chan *write, maxWaiting)}
	s.Access = s.From(kbucket.NoSubnet)
	if err := s.view(func(v snapshot) error {
		total, err := readCounter(v, totalKey)
		s.bytes.Store(total)
		return err
	}); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	s.tasks.Go(s.runWriter)
	return s, nil
}

// Close waits for the transaction in progress, fails the writes behind it,
// and releases the folder. Call it once.
func (s *Store) Close() error {
	s.tasks.Close()
	err := s.engine.close()
	if s.lock != nil {
		_ = os.Remove(filepath.Join(s.config.Dir, pidFile)) // it means nothing without the lock
		err = errors.Join(err, s.lock.Close())
	}
	return err
}

// Now returns the time by the store's clock.
func (s *Store) Now() time.Time { return s.config.Now() }

// Bytes returns how much of the quota is used.
func (s *Store) Bytes() int64 { return s.bytes.Load() }

// Quota returns the most bytes that the store holds for the swarm.
func (s *Store) Quota() int64 { return s.config.Quota }

// Room is the free space under a store, against what it needs.
type Room struct {
	Free int64 `json:"free_bytes"`
	// Below Reserve it takes no more for the swarm, and below Floor it writes nothing.
	Reserve int64 `json:"reserve_bytes"`
	Floor   int64 `json:"floor_bytes"`
}

// RoomFor returns the Room of a store that holds this many bytes.
func RoomFor(stored, free int64) Room { return Room{free, diskReserve + stored/16, diskFloor} }

// Room has nothing free if the disk cannot be measured.
func (s *Store) Room() Room {
	free, _ := s.engine.free()
	return RoomFor(s.Bytes(), free)
}

func (s *Store) view(f func(snapshot) error) error {
	if !s.tasks.Enter() {
		return task.ErrClosed
	}
	defer s.tasks.Leave()
	return s.engine.view(f)
}
