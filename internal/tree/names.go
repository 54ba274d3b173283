package tree

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"

	"github.com/ringkad/ringkad/storage"
)

// MaxNames bounds the memory of a node's names, and the work of one search.
const MaxNames = 4096

// ErrTooManyNames means that the node has MaxNames already.
var ErrTooManyNames = fmt.Errorf("the node has %d searchable names, which is the limit; remove one first", MaxNames)

// Name is something that a node lets others find.
type Name struct{ Name, Detail string }

// Names are a node's searchable names. They are safe for concurrent use.
type Names struct {
	notebook storage.Notebook
	writing  sync.Mutex // orders changes, so that searches do not wait for the disk

	mu     sync.RWMutex
	sorted []foldedName
}

type foldedName struct {
	Name
	folded string
}

// LoadNames returns the names that are kept in a notebook.
func LoadNames(notebook storage.Notebook) (*Names, error) {
	n := &Names{notebook: notebook}
	return n, notebook.Each(func([]byte) bool { return true }, func(notes []storage.Note) bool {
		for _, note := range notes {
			n.sorted = append(n.sorted, foldedName{Name{note.Name, string(note.Value)}, fold(note.Name)})
		}
		return true
	})
}

// find needs either mutex.
func (n *Names) find(name string) (int, bool) {
	return slices.BinarySearchFunc(n.sorted, name, func(have foldedName, name string) int { return strings.Compare(have.Name.Name, name) })
}

// Put adds a valid name, or replaces its detail.
func (n *Names) Put(name Name) error {
	n.writing.Lock()
	defer n.writing.Unlock()
	i, found := n.find(name.Name)
	if !found && len(n.sorted) >= MaxNames {
		return ErrTooManyNames
	}
	if err := n.notebook.Put(name.Name, []byte(name.Detail)); err != nil {
		return err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if found {
		n.sorted[i].Name = name
	} else {
		n.sorted = slices.Insert(n.sorted, i, foldedName{name, fold(name.Name)})
	}
	return nil
}

// Remove reports whether there was such a name.
func (n *Names) Remove(name string) (bool, error) {
	n.writing.Lock()
	defer n.writing.Unlock()
	i, found := n.find(name)
	if !found {
		return false, nil
	}
	if err := n.notebook.DeleteAll(name); err != nil {
		return true, err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.sorted = slices.Delete(n.sorted, i, i+1)
	return true, nil
}

// All returns the names in order.
func (n *Names) All() []Name { return n.search("", MaxNames) }

func (n *Names) search(text string, limit int) (found []Name) {
	words := wordsOf(text)
	n.mu.RLock()
	defer n.mu.RUnlock()
	for i := 0; i < len(n.sorted) && len(found) < limit; i++ {
		if words.match(n.sorted[i].folded) {
			found = append(found, n.sorted[i].Name)
		}
	}
	return found
}

// fold drops the differences of case, and of how an accent is encoded.
func fold(text string) string { return norm.NFC.String(cases.Fold().String(norm.NFD.String(text))) }

// words are those of a search, folded.
type words []string

func wordsOf(text string) words { return strings.Fields(fold(text)) }

// match reports whether each word occurs somewhere in a folded name.
func (w words) match(folded string) bool {
	return !slices.ContainsFunc(w, func(word string) bool { return !strings.Contains(folded, word) })
}
