package storage

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"
)

func rowsOf(t *testing.T, s *Store) map[string]string {
	t.Helper()
	rows := map[string]string{}
	ok(t, s.view(func(v snapshot) error {
		return v.scan("", "", func(key string, value []byte) error {
			rows[key] = string(value)
			return nil
		})
	}))
	delete(rows, commitsKey)
	return rows
}

func restoration(dir string) Restoration {
	return Restoration{Dir: dir, Files: []string{"key"}, Amend: func(*Store) error { return nil }}
}

func smallBackup(tb testing.TB, file string) []byte {
	tb.Helper()
	s, err := Open(Config{})
	ok(tb, err)
	var backup bytes.Buffer
	ok(tb, errors.Join(s.Notebook("n").Put("name", []byte("note")), s.Backup(&backup, map[string][]byte{file: []byte("secret")}), s.Close()))
	return backup.Bytes()
}

// meddler changes the store each time that a backup of it writes.
type meddler struct {
	bytes.Buffer
	meddle func()
}

func (m *meddler) Write(b []byte) (int, error) {
	m.meddle()
	return m.Buffer.Write(b)
}

func TestBackupIsOfOneMomentAndRestoresEveryRow(t *testing.T) {
	s := open(t, Config{Dir: t.TempDir()})
	defer s.Close()
	for i := range 40 {
		ok(t, s.PutEntries(entry(t, byte(i%3), fmt.Sprint(i), 1, time.Hour, i*1600)))
	}
	ok(t, s.Notebook("n").Put("largest", make([]byte, 8<<20)))
	before, writes := rowsOf(t, s), 0
	backup := &meddler{meddle: func() {
		writes++
		ok(t, errors.Join(s.PutEntries(entry(t, 0, fmt.Sprint("later", writes), 1, time.Hour, 1)), s.Notebook("n").Delete("largest")))
	}}
	ok(t, s.Backup(backup, nil))

	dir := filepath.Join(t.TempDir(), "data")
	ok(t, restoration(dir).Run(t.Context(), backup))
	restored := open(t, Config{Dir: dir})
	defer restored.Close()
	if writes < 3 || !maps.Equal(rowsOf(t, restored), before) {
		t.Fatalf("the rows differ, after %d writes during the backup", writes)
	}
}

func TestEveryCutAndEveryFlipIsNoticed(t *testing.T) {
	whole := smallBackup(t, "key")
	ok(t, CheckBackup(bytes.NewReader(whole)))
	is(t, CheckBackup(bytes.NewReader(append(slices.Clone(whole), 0))), ErrBadBackup)
	for i := range whole {
		is(t, CheckBackup(bytes.NewReader(whole[:i])), ErrBadBackup)
		flipped := slices.Clone(whole)
		flipped[i] ^= 0x10
		is(t, CheckBackup(bytes.NewReader(flipped)), ErrBadBackup)
	}
}

func TestFailedRestoreLeavesNothing(t *testing.T) {
	whole, parent := smallBackup(t, "key"), t.TempDir()
	dir := filepath.Join(parent, "data")
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	for _, c := range []struct {
		ctx    context.Context
		backup []byte
		want   error
	}{
		{t.Context(), whole[:len(whole)-1], ErrBadBackup},
		{t.Context(), bytes.Replace(whole, []byte("note"), []byte("nose"), 1), ErrBadBackup},
		{t.Context(), smallBackup(t, "../key"), ErrBadBackup},
		{t.Context(), bytes.Replace(whole, fmt.Append(nil, "backup ", FormatVersion), fmt.Append(nil, "backup ", FormatVersion+1), 1), ErrLaterFormat},
		{cancelled, whole, context.Canceled},
	} {
		is(t, restoration(dir).Run(c.ctx, bytes.NewReader(c.backup)), c.want)
		if left, _ := os.ReadDir(parent); len(left) > 0 {
			t.Fatal(c.want, left)
		}
	}
}

func TestRestoreOverwritesOnlyItsOwnRemains(t *testing.T) {
	dir := filled(t)
	restore := func() error { return restoration(dir).Run(t.Context(), bytes.NewReader(smallBackup(t, "key"))) }
	s := open(t, Config{Dir: dir})
	is(t, restore(), ErrLocked)
	ok(t, s.Close())
	before := contents(t, dir)
	if is(t, restore(), ErrNotEmpty); !maps.Equal(before, contents(t, dir)) {
		t.Fatal("the store has changed")
	}

	// This is what a restore leaves if it is killed just before its end.
	ok(t, os.Mkdir(filepath.Join(dir, draftDir), 0o700))
	_, err := Open(Config{Dir: dir})
	is(t, err, ErrDamaged)
	ok(t, restore())
	_, err = os.Stat(filepath.Join(dir, draftDir))
	is(t, err, fs.ErrNotExist)
	if key, _ := os.ReadFile(filepath.Join(dir, "key")); string(key) != "secret" {
		t.Fatalf("the file has %q", key)
	}
}

func FuzzBackup(f *testing.F) {
	f.Add(smallBackup(f, "key"))
	f.Fuzz(func(t *testing.T, backup []byte) {
		var again bytes.Buffer
		err := writeArchive(&again, func(add func(string, []byte) error) error { return readArchive(bytes.NewReader(backup), add) })
		if err == nil && !bytes.Equal(again.Bytes(), backup) {
			t.Fatal("what was accepted is not what would be written")
		} else if err != nil && CheckBackup(bytes.NewReader(backup)) == nil {
			t.Fatal("the check passes what the reader refuses:", err)
		}
	})
}
