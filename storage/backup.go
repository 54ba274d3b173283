package storage

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
)

const (
	// The spaces that a backup carries: those whose values are rows, and their bookkeeping.
	rowSpaces    = entrySpace + providerSpace + recordSpace + noteSpace
	backupSpaces = rowSpaces + expirySpace + indexSpace + usageSpace + sourceSpace + totalKey + noteBytesKey + cellSpace
)

// Backup writes the store as of one moment, after the given files of its data
// folder. Reads and writes go on meanwhile.
func (s *Store) Backup(w io.Writer, files map[string][]byte) error {
	return writeArchive(w, func(add func(string, []byte) error) error {
		for _, name := range slices.Sorted(maps.Keys(files)) {
			if err := add(fileSpace+name, files[name]); err != nil {
				return err
			}
		}
		return s.view(func(v snapshot) error {
			return v.scan("", "", func(key string, value []byte) error {
				if key == commitsKey || key == flushKey {
					return nil
				}
				// Badger gives an empty value for one that the disk has lost.
				if _, err := decodeRow(value); err != nil && strings.Contains(rowSpaces, key[:1]) {
					return err
				}
				return add(key, value)
			})
		})
	})
}

// CheckBackup reads a backup to its end, and returns ErrBadBackup unless it is whole.
func CheckBackup(r io.Reader) error {
	return readArchive(r, func(key string, _ []byte) error { return checkSpace(key) })
}

func checkSpace(key string) error {
	if strings.IndexByte(backupSpaces+fileSpace, key[0]) < 0 {
		return fmt.Errorf("%w: it is damaged, with a row of no known kind", ErrBadBackup)
	}
	return nil
}
