package storage

import (
	"fmt"
	"path/filepath"
)

// upgradePage bounds what an upgrade keeps in memory.
const upgradePage = 4096

// upgradeFolder brings an open store to the present format. It says so only at the
// end, so one that is interrupted is done again.
func (s *Store) upgradeFolder() error {
	file := filepath.Join(s.config.Dir, storeDir, formatFile)
	version, err := readNumber(file)
	if err != nil || version == FormatVersion {
		return err
	}
	if err := s.upgradeFrom1(); err != nil {
		return fmt.Errorf("cannot upgrade %s from format %d, and nothing in it is lost: %w", s.config.Dir, version, err)
	}
	return writeNumber(file, FormatVersion)
}

// upgradeFrom1 lists entries by publisher, and moves provider records into the group of
// no subnet. It can be repeated.
func (s *Store) upgradeFrom1() error {
	if err := s.changeEach(entrySpace, func(b *batch, key string, r row) {
		if item, ok := indexed(key, r); ok {
			b.set(item, nil)
		}
	}); err != nil {
		return err
	}
	group := providerGroup("", 0)
	head := len(hashed(providerSpace, ""))
	return s.changeEach(providerSpace, func(b *batch, key string, r row) {
		if len(key) == len(hashed(group, "")) {
			return
		}
		// No quota applies: the row is held already.
		b.remove(key)
		b.place(key[:head]+group[head:]+key[head:], r)
	})
}

// changeEach visits the rows of a space, each in the commit that may change it.
func (s *Store) changeEach(space string, change func(b *batch, key string, r row)) error {
	for from := ""; ; {
		var changes []func(*batch) error
		if err := s.view(func(v snapshot) error {
			return scanRows(v, space, from, s.Now(), func(key string, _ row) error {
				if len(changes) == upgradePage {
					return errStop
				}
				from, changes = after(key), append(changes, func(b *batch) error {
					if r, held := b.held(key); held {
						change(b, key, r)
					}
					return nil
				})
				return nil
			})
		}); err != nil || len(changes) == 0 {
			return err
		}
		if err := s.commit(changes...); err != nil {
			return err
		}
	}
}
