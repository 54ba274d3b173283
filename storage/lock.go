package storage

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/gofrs/flock"
)

const (
	lockFile = "lock"
	pidFile  = "pid"

	// lockWait outlasts a look by Owner, which takes the lock for a moment.
	lockWait = 300 * time.Millisecond
)

func inUse(pid int, dir string) error {
	return fmt.Errorf("%w: process %d has %s open; stop it, or use another folder", ErrLocked, pid, dir)
}

// makeAndLock takes dir for this process. The system releases it if the process dies.
func makeAndLock(dir string) (*flock.Flock, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("cannot make the data folder: %w", err)
	}
	ctx, cancel := context.WithTimeout(context.Background(), lockWait)
	defer cancel()
	l := flock.New(filepath.Join(dir, lockFile))
	if _, err := l.TryLockContext(ctx, lockWait/30); errors.Is(err, context.DeadlineExceeded) {
		pid, _ := Owner(dir)
		return nil, inUse(pid, dir)
	} else if err != nil {
		return nil, err
	}
	if err := os.WriteFile(filepath.Join(dir, pidFile), []byte(strconv.Itoa(os.Getpid())), 0o600); err != nil {
		return nil, errors.Join(err, l.Close())
	}
	return l, nil
}

// Owner reports whether a process has the data folder open, and its id. For an
// instant after the lock is taken, the id is zero or that of a killed owner.
func Owner(dir string) (pid int, locked bool) {
	l := flock.New(filepath.Join(dir, lockFile), flock.SetFlag(os.O_RDONLY))
	defer l.Close()
	if free, err := l.TryRLock(); free || err != nil {
		return 0, false
	}
	text, _ := os.ReadFile(filepath.Join(dir, pidFile))
	pid, _ = strconv.Atoi(string(text))
	return pid, true
}
