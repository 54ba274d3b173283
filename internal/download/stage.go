package download

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/gofrs/flock"
	"github.com/ipfs/go-cid"
)

// The names in a stage.
const contentName, scratchName, lockName, replacedName = "content", "blocks", "lock", "replaced"

// ErrExists means that something is at the path of a download already.
var ErrExists = errors.New("already exists")

// stage is a hidden folder beside a download's path, in which it grows. Being on
// the same disk, it can move into place at once.
type stage struct {
	path, dir string
	root      *os.Root // nothing is written but through this
	lock      *flock.Flock
	resumed   bool
}

// StageOf returns the folder in which a download to path waits until it is complete.
func StageOf(path string, root cid.Cid) string {
	// The hash keeps the name short, and apart from that of other content.
	sum := sha256.Sum256([]byte(filepath.Base(path) + "/" + root.KeyString()))
	return filepath.Join(filepath.Dir(path), fmt.Sprintf(".ringkad-%x.partial", sum[:6]))
}

func openStage(path string, root cid.Cid) (_ *stage, err error) {
	s := &stage{path: path, dir: StageOf(path, root)}
	err = os.Mkdir(s.dir, 0o700)
	if s.resumed = errors.Is(err, fs.ErrExist); s.resumed {
		if info, _ := os.Lstat(s.dir); info == nil || !info.IsDir() || !ownedByUs(info) {
			return nil, fmt.Errorf("%q is in the way, and no folder of this user's; remove it, or choose another path", s.dir)
		}
	} else if err != nil {
		return nil, fmt.Errorf("cannot write in %q: %w", filepath.Dir(path), errors.Unwrap(err))
	}
	if s.root, err = os.OpenRoot(s.dir); err != nil {
		return nil, err
	}
	s.lock = flock.New(filepath.Join(s.dir, lockName))
	if locked, err := s.lock.TryLock(); !locked {
		return nil, errors.Join(cmp.Or(err, fmt.Errorf("it is already being fetched to %q", path)), s.root.Close())
	}
	return s, nil
}

// foldsCase reports whether the disk takes names that differ in case for one.
func (s *stage) foldsCase() bool {
	_, err := s.root.Lstat(strings.ToUpper(lockName))
	return err == nil
}

// held returns how many bytes an earlier try left.
func (s *stage) held() (bytes int64) {
	_ = fs.WalkDir(s.root.FS(), contentName, func(_ string, e fs.DirEntry, err error) error {
		if err == nil && e.Type().IsRegular() {
			if info, err := e.Info(); err == nil {
				bytes += info.Size()
			}
		}
		return nil // what cannot be read is fetched again
	})
	return bytes
}

// CheckFree returns an error if a download may not go to path.
func CheckFree(path string, replace bool) error {
	_, err := os.Lstat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist) || err == nil && replace:
		return nil
	case err == nil:
		return fmt.Errorf("%q %w", path, ErrExists)
	}
	return err
}

// publish moves the content into place. What it replaces goes with the stage.
func (s *stage) publish(replace bool) error {
	if err := CheckFree(s.path, replace); err != nil {
		return err
	}
	content, aside := filepath.Join(s.dir, contentName), filepath.Join(s.dir, replacedName)
	err := os.Rename(content, s.path)
	if err != nil && replace { // a folder cannot be renamed over
		if err = errors.Join(os.RemoveAll(aside), os.Rename(s.path, aside)); err == nil {
			if err = os.Rename(content, s.path); err != nil {
				err = errors.Join(err, os.Rename(aside, s.path))
			}
		}
	}
	if parent, openErr := os.Open(filepath.Dir(s.path)); err == nil && openErr == nil {
		_ = parent.Sync() // not every system can
		_ = parent.Close()
	}
	return err
}

func (s *stage) close(keep bool) error {
	err := errors.Join(s.root.Close(), s.lock.Close())
	if !keep {
		err = errors.Join(err, os.RemoveAll(s.dir))
	}
	return err
}
