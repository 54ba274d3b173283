package storage

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/ringkad/ringkad/internal/bubble"
	"github.com/ringkad/ringkad/protocol"
)

func filled(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	s := open(t, Config{Dir: dir})
	ok(t, s.PutEntries(entry(t, 0, "k", 1, time.Hour, 4000), entry(t, 0, "large", 1, time.Hour, 20_000)))
	ok(t, s.Close())
	return dir
}

func contents(t *testing.T, dir string) map[string]string {
	t.Helper()
	files := map[string]string{}
	ok(t, filepath.WalkDir(filepath.Join(dir, storeDir), func(name string, _ fs.DirEntry, err error) error {
		text, _ := os.ReadFile(name)
		files[name] = string(text)
		return err
	}))
	return files
}

func TestDamageIsRefusedAndLeftAlone(t *testing.T) {
	edit := func(change func([]byte) []byte) func(string) error {
		return func(name string) error {
			b, _ := os.ReadFile(name)
			return os.WriteFile(name, change(b), 0o600)
		}
	}
	harms := map[string]func(string) error{
		"removed":   os.Remove,
		"emptied":   edit(func([]byte) []byte { return nil }),
		"shortened": edit(func(b []byte) []byte { return b[:len(b)*2/3-1] }),
		"flipped":   edit(func(b []byte) []byte { b[len(b)/2] ^= 0x55; return b }),
		"filled":    edit(func(b []byte) []byte { return fmt.Appendf(nil, "%*s", len(b), "x") }),
	}
	for _, pattern := range []string{formatFile, "MANIFEST", "*.sst", "*.vlog"} {
		for name, harm := range harms {
			t.Run(pattern+" "+name, func(t *testing.T) {
				dir := filled(t)
				files, _ := filepath.Glob(filepath.Join(dir, storeDir, pattern))
				ok(t, harm(files[len(files)-1]))
				before := contents(t, dir)
				_, err := Open(Config{Dir: dir})
				is(t, err, ErrDamaged)
				// Only badger can read its value log, and it cuts the newest at the damage.
				if pattern != "*.vlog" && !maps.Equal(before, contents(t, dir)) {
					t.Fatal("the damaged store was changed")
				}
			})
		}
	}
}

func TestDamagedLogAfterAKillIsRefused(t *testing.T) {
	dir := t.TempDir()
	s := open(t, Config{Dir: dir})
	defer s.Close()
	for i := range 10 {
		ok(t, s.PutEntries(entry(t, 0, fmt.Sprint(i), 1, time.Hour, 100)))
	}
	for _, damage := range []bool{false, true} {
		killed := t.TempDir()
		ok(t, os.CopyFS(killed, os.DirFS(dir)))
		logs, _ := filepath.Glob(filepath.Join(killed, storeDir, "*.mem"))
		log, _ := os.ReadFile(logs[0])
		if damage {
			log[2000] ^= 1
		}
		ok(t, os.WriteFile(logs[0], log, 0o600))
		if again, err := Open(Config{Dir: killed}); damage {
			is(t, err, ErrDamaged)
		} else if ok(t, err); again.Bytes() != s.Bytes() || again.Close() != nil {
			t.Fatal("an intact log was not read whole")
		}
	}
}

func TestLaterFormatIsRefused(t *testing.T) {
	dir := filled(t)
	ok(t, writeNumber(filepath.Join(dir, storeDir, formatFile), FormatVersion+1))
	_, err := Open(Config{Dir: dir})
	is(t, err, ErrLaterFormat)
}

func TestEmptyLogsFromAKillDoNotBlockOpening(t *testing.T) {
	dir := filled(t)
	for _, name := range []string{"00009.mem", "000009.vlog"} {
		ok(t, os.WriteFile(filepath.Join(dir, storeDir, name), nil, 0o600))
	}
	s := open(t, Config{Dir: dir})
	defer s.Close()
	if s.Bytes() < 20_000 {
		t.Fatal("the entry is gone")
	}
}

func TestFolderIsLockedWhileOpen(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		s := open(t, Config{Dir: dir})
		_, err := Open(Config{Dir: dir})
		is(t, err, ErrLocked)
		if pid, locked := Owner(dir); !locked || pid != os.Getpid() {
			t.Fatal(pid, locked)
		}
		ok(t, s.Close())
		if _, locked := Owner(dir); locked {
			t.Fatal("the lock outlived Close")
		}
	})
}

func TestDiskShrinksAfterExpiry(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		s := open(t, Config{Dir: dir})
		tableBytes := func() (total int64) {
			tables, _ := filepath.Glob(filepath.Join(dir, storeDir, "*.sst"))
			logs, _ := filepath.Glob(filepath.Join(dir, storeDir, "*.vlog"))
			for _, name := range append(tables, logs[:len(logs)-1]...) { // the newest is still being written
				if info, err := os.Stat(name); err == nil {
					total += info.Size()
				}
			}
			return total
		}
		kept := entry(t, 0, "kept", 1, time.Hour, protocol.MaxValue)
		ok(t, s.PutEntries(kept))
		for i := range 800 {
			ok(t, s.PutEntries(entry(t, 0, fmt.Sprint(i), 1, time.Minute, protocol.MaxValue), entry(t, 0, fmt.Sprint("small", i), 1, time.Minute, logAbove/2)))
		}
		full := tableBytes()
		time.Sleep(2 * time.Minute)
		if held, _ := s.Entry(kept.Address()); held == nil || full < 40<<20 || tableBytes() > 1<<20 {
			t.Fatalf("the tables went from %d to %d bytes, and hold %v", full, tableBytes(), held)
		}
		ok(t, s.Close())
		s = open(t, Config{Dir: dir})
		defer s.Close()
		if held, _ := s.Entry(kept.Address()); held == nil || !held.Whole() || s.Bytes() > 2*protocol.MaxValue {
			t.Fatalf("after opening again it holds %d bytes", s.Bytes())
		}
	})
}
