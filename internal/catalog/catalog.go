// Package catalog is the index of what a node shares: where in the user's files
// each block lies. It hands out a block only if its bytes are unchanged.
package catalog

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/ipfs/go-cid"
	"google.golang.org/protobuf/proto"

	"github.com/ringkad/ringkad/protocol/pb"
	"github.com/ringkad/ringkad/storage"
)

// Share is a file or folder that is served in place.
type Share struct {
	ID     string
	Root   cid.Cid
	Path   string // absolute
	Files  int64
	Bytes  int64
	Hidden int64 // names that were left out
	Since  time.Time
	// Problem says why it is not being served. It is empty if it is.
	Problem string

	spoiled *pb.Piece // if set, the share is bad for as long as this is
}

// Catalog is safe for concurrent use.
type Catalog struct {
	records storage.Notebook // by id: a pb.Share
	pages   storage.Notebook // by id and number: its pb.Pieces
	blocks  storage.Notebook // by multihash and id: a pb.Piece
	// spoiled is told when serving a block shows a share to be bad.
	spoiled func()

	changing sync.Mutex // orders changes to a share's rows
	mu       sync.Mutex
	shares   map[string]Share
}

// Open reads the list of shares, and clears away any whose indexing was cut short.
func Open(notebook func(title string) storage.Notebook, spoiled func()) (*Catalog, error) {
	c := &Catalog{records: notebook("shares"), pages: notebook("share-pages"), blocks: notebook("share-blocks"), spoiled: spoiled, shares: map[string]Share{}}
	return c, each(c.records, func(id string, record *pb.Share) error {
		root, err := cid.Cast(record.GetRoot())
		if err != nil {
			_ = c.erase(id) // on a full disk it waits for the next start
			return nil      //nolint:nilerr // no root marks a draft
		}
		c.shares[id] = Share{
			id, root, string(record.GetPath()), record.GetFiles(), record.GetBytes(), record.GetHidden(),
			time.Unix(0, record.GetSince()), string(record.GetProblem()), record.GetSpoiled(),
		}
		return nil
	})
}

// errEnough ends each without an error.
var errEnough = errors.New("enough")

// each decodes and visits the notes of a notebook, in order.
func each[T any, M interface {
	*T
	proto.Message
}](notes storage.Notebook, visit func(name string, m M) error) (err error) {
	scanErr := notes.Each(func([]byte) bool { return true }, func(page []storage.Note) bool {
		for i := 0; i < len(page) && err == nil; i++ {
			m := M(new(T))
			if err = proto.Unmarshal(page[i].Value, m); err != nil {
				err = fmt.Errorf("%w: the index of shares: %w", storage.ErrDamaged, err)
			} else {
				err = visit(page[i].Name, m)
			}
		}
		return err == nil
	})
	if errors.Is(err, errEnough) {
		return nil
	}
	return cmp.Or(err, scanErr)
}

func marshal(m proto.Message) []byte {
	b, _ := proto.Marshal(m) // only a string that is not UTF-8 fails, and these have none
	return b
}

// List returns every share, oldest first.
func (c *Catalog) List() []Share {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.SortedFunc(maps.Values(c.shares), func(a, b Share) int { return cmp.Or(a.Since.Compare(b.Since), cmp.Compare(a.ID, b.ID)) })
}

// Serves reports whether some share with this root is intact.
func (c *Catalog) Serves(root cid.Cid) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, s := range c.shares {
		if s.Root == root && s.Problem == "" {
			return true
		}
	}
	return false
}

func (c *Catalog) share(id string) (Share, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	s, ok := c.shares[id]
	return s, ok
}

// save needs c.changing. The share counts from now even if the store is full.
func (c *Catalog) save(s Share) error {
	c.mu.Lock()
	c.shares[s.ID] = s
	c.mu.Unlock()
	return c.records.Put(s.ID, marshal(&pb.Share{
		Root: s.Root.Bytes(), Path: []byte(s.Path), Files: s.Files, Bytes: s.Bytes, Hidden: s.Hidden,
		Since: s.Since.UnixNano(), Problem: []byte(s.Problem), Spoiled: s.spoiled,
	}))
}

// Remove forgets a share. Its files stay.
func (c *Catalog) Remove(id string) error {
	c.changing.Lock()
	defer c.changing.Unlock()
	// As a draft it is gone after a crash too.
	if err := c.records.Put(id, marshal(&pb.Share{})); err != nil {
		return err
	}
	c.mu.Lock()
	delete(c.shares, id)
	c.mu.Unlock()
	return c.erase(id)
}

func (c *Catalog) erase(id string) error {
	pages := c.pages.Section(id)
	if err := each(pages, func(number string, page *pb.Pieces) error {
		names := make([]string, len(page.GetPieces()))
		for i, p := range page.GetPieces() {
			names[i] = string(p.GetHash()) + id
		}
		if err := c.blocks.DeleteAll(names...); err != nil {
			return err
		}
		return pages.DeleteAll(number)
	}); err != nil {
		return err
	}
	return c.records.DeleteAll(id)
}
