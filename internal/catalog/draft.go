package catalog

import (
	"crypto/rand"
	"encoding/binary"
	"time"

	"github.com/ringkad/ringkad/protocol/pb"
	"github.com/ringkad/ringkad/storage"
)

const (
	// A draft writes a page at so many pieces, or bytes of them.
	pagePieces, pageBytes = 512, 4 << 20
	idBytes               = 8
)

// Draft is a share that is being indexed. Nothing of it is served before Commit.
// It is not safe for concurrent use.
type Draft struct {
	catalog *Catalog
	id      string
	page    pb.Pieces
	rows    []storage.Note
	bytes   int
	pages   uint32
	done    bool
}

// Begin starts a share. The caller must Close the draft.
func (c *Catalog) Begin() (*Draft, error) {
	id := make([]byte, idBytes)
	rand.Read(id)
	return &Draft{catalog: c, id: string(id)}, c.records.Put(string(id), marshal(&pb.Share{}))
}

// Add indexes a block.
func (d *Draft) Add(p *pb.Piece) error {
	row := marshal(p)
	if p.GetFile() == nil {
		p = &pb.Piece{Hash: p.GetHash()}
	}
	d.page.Pieces, d.rows = append(d.page.Pieces, p), append(d.rows, storage.Note{Name: string(p.GetHash()) + d.id, Value: row})
	if d.bytes += len(row); len(d.rows) < pagePieces && d.bytes < pageBytes {
		return nil
	}
	return d.flush()
}

// flush writes the page first, since it is what leads to the rows.
func (d *Draft) flush() error {
	d.pages++
	err := d.catalog.pages.Put(d.id+string(binary.BigEndian.AppendUint32(nil, d.pages)), marshal(&d.page))
	if err == nil {
		err = d.catalog.blocks.PutAll(d.rows...)
	}
	d.page.Pieces, d.rows, d.bytes = nil, nil, 0
	return err
}

// Commit starts serving s, and returns it with its id and time.
func (d *Draft) Commit(s Share) (Share, error) {
	if err := d.flush(); err != nil {
		return Share{}, err
	}
	c := d.catalog
	c.changing.Lock()
	defer c.changing.Unlock()
	s.ID, s.Since = d.id, time.Now()
	err := c.save(s)
	if d.done = err == nil; err != nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.shares, s.ID)
	}
	return s, err
}

// Close clears away a draft that was not committed.
func (d *Draft) Close() {
	if !d.done {
		_ = d.catalog.erase(d.id) // or the next Open does
	}
}
