package storage

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/dgraph-io/badger/v4"
)

const markFile = "MARK"

// mark says how far the store had got. Badger takes damage to its log or its
// manifest for the torn end of a crash, and silently drops all that follows.
type mark struct{ commits, manifestBytes int64 }

// readMark returns zeros for a mark that a power cut has lost.
func readMark(dir string) (m mark) {
	text, _ := os.ReadFile(filepath.Join(dir, markFile))
	_, _ = fmt.Sscan(string(text), &m.commits, &m.manifestBytes)
	return m
}

// writeMark needs no sync and may fail: it follows a commit that is synced, so
// a mark that is out of date only claims too little.
func (d *disk) writeMark() {
	if manifest, err := os.Stat(filepath.Join(d.dir, badger.ManifestFilename)); err == nil {
		_, _ = d.mark.WriteAt(fmt.Appendf(nil, "%20d %20d\n", d.commits, manifest.Size()), 0)
	}
}
