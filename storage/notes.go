package storage

import (
	"cmp"
	"slices"
	"time"
)

// Notebook is a named set of the node's own notes. They count against no quota.
type Notebook struct {
	store  *Store
	prefix string
}

// Note is one item of a Notebook.
type Note struct {
	Name  string
	Value []byte
	// Until, unless it is zero, is when the note is dropped. Reads leave it zero.
	Until time.Time
}

// Notebook returns the notebook with the given title, which holds no slash.
func (s *Store) Notebook(title string) Notebook {
	return Notebook{s, noteSpace + title + "/"}
}

// Section returns the notes whose names start with prefix, under the rest of their names.
func (n Notebook) Section(prefix string) Notebook { return Notebook{n.store, n.prefix + prefix} }

// Put stores a note of at most 8 MiB.
func (n Notebook) Put(name string, value []byte) error {
	return n.PutAll(Note{Name: name, Value: value})
}

// PutAll stores notes in order, with as few syncs as it can. It is not atomic.
func (n Notebook) PutAll(notes ...Note) error {
	return cmp.Or(n.PutGroups(slices.Collect(slices.Chunk(notes, 1)))...)
}

// PutGroups is PutAll for groups of notes, each of which is stored whole or not at
// all, with an outcome for each. A group of several holds at most 1,024 small ones.
func (n Notebook) PutGroups(groups [][]Note) []error {
	changes := make([]func(*batch) error, len(groups))
	for i, group := range groups {
		changes[i] = func(b *batch) error {
			for _, note := range group {
				r := row{payload: note.Value}
				if !note.Until.IsZero() {
					r.dropAt = max(note.Until.UnixNano(), b.now.UnixNano()+1)
				}
				b.must(b.put(n.prefix+note.Name, r, nil))
			}
			return nil
		}
	}
	return n.store.commitEach(changes)
}

// Delete removes a note, if there is one.
func (n Notebook) Delete(name string) error {
	if value, err := n.Get(name); value == nil {
		return err
	}
	return n.DeleteAll(name)
}

// DeleteAll is to Delete what PutAll is to Put.
func (n Notebook) DeleteAll(names ...string) error {
	changes := make([]func(*batch) error, len(names))
	for i, name := range names {
		changes[i] = func(b *batch) error {
			b.remove(n.prefix + name)
			return nil
		}
	}
	return n.store.commit(changes...)
}

// Get returns a note's value, or nil.
func (n Notebook) Get(name string) (value []byte, err error) {
	err = n.store.view(func(v snapshot) error {
		return getRow(v, n.prefix+name, n.store.Now(), func(r row) error {
			value = slices.Clone(r.payload)
			return nil
		})
	})
	return value, err
}

// Each hands the notes that match to handle, a page at a time, until it
// returns false. No snapshot is open while handle runs, so it may take long
// and change the notebook. Match must not keep its argument.
func (n Notebook) Each(match func(value []byte) bool, handle func([]Note) bool) error {
	const pageNotes = 128
	for from := ""; ; {
		var page []Note
		if err := n.store.view(func(v snapshot) error {
			return scanRows(v, n.prefix, from, n.store.Now(), func(key string, r row) error {
				if len(page) == pageNotes {
					return errStop
				}
				if from = after(key); match(r.payload) {
					page = append(page, Note{Name: key[len(n.prefix):], Value: slices.Clone(r.payload)})
				}
				return nil
			})
		}); err != nil || len(page) == 0 || !handle(page) || len(page) < pageNotes {
			return err
		}
	}
}
