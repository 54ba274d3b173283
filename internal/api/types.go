// Package api is the HTTP interface through which commands reach a running
// peer: its server, its client, and the files that bring them together.
package api

import (
	"errors"
	"net/http"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/ringkad/ringkad/node"
	"github.com/ringkad/ringkad/node/share"
)

// keyHeader carries a publishing key, in base64, where a URL would be logged.
const keyHeader = "Ringkad-Key"

// Status is the reply of /v1/status.
type Status struct {
	ID           peer.ID           `json:"id"`
	Addrs        []string          `json:"addrs"` // each ends in /p2p/ID
	Swarm        string            `json:"swarm"`
	State        node.State        `json:"state"`
	Serving      bool              `json:"serving"`
	Reachability node.Reachability `json:"reachability"`
	Peers        int               `json:"peers"`
	Servers      int               `json:"servers"`
	Known        int               `json:"known"`
	Stored       int64             `json:"stored_bytes"`
	API          string            `json:"api"`
	PID          int               `json:"pid"`
	// Delegated is the URL of the delegated routing, if that is served.
	Delegated string `json:"delegated_routing,omitempty"`
}

// Ring is the reply of /v1/ring.
type Ring struct {
	Prefix      string      `json:"prefix"`
	Members     []peer.ID   `json:"members"`
	Coordinator string      `json:"coordinator"` // empty while there is none
	Term        uint64      `json:"term"`
	Phases      int         `json:"phases"`
	Messages    int         `json:"messages"`
	Repair      node.Repair `json:"repair"`
}

// Election is the reply of /v1/election.
type Election struct {
	Tokens []node.Token `json:"tokens"`
}

// Table is the reply of /v1/table.
type Table struct {
	Members []peer.ID `json:"members"`
}

// Receipt is the reply to a write.
type Receipt struct {
	Copies    int       `json:"copies"`
	Holders   int       `json:"holders"`
	Publisher peer.ID   `json:"publisher"`
	Sequence  uint64    `json:"sequence"`
	Expires   time.Time `json:"expires,omitzero"`
	// Count is what an add has brought the publisher's count to.
	Count *int64 `json:"count,omitempty"`
}

func receiptOf(r node.Receipt) Receipt {
	return Receipt{r.Copies, r.Holders, r.Publisher, r.Sequence, r.Expires.UTC(), nil}
}

// Entry is one publisher's value, or a count. JSON strings hold only UTF-8, so any
// other value is in Binary instead of Text.
type Entry struct {
	Publisher peer.ID   `json:"publisher,omitempty"` // a total of several has none
	Text      *string   `json:"value,omitempty"`
	Binary    []byte    `json:"value_base64,omitempty"`
	Count     *int64    `json:"count,omitempty"`
	Sequence  uint64    `json:"sequence,omitempty"`
	Expires   time.Time `json:"expires,omitzero"`
	Reference bool      `json:"reference,omitempty"`
	Stale     bool      `json:"stale,omitempty"`
}

func entryOf(e node.Entry) Entry {
	entry := Entry{Publisher: e.Publisher, Sequence: e.Sequence, Expires: e.Expires.UTC(), Reference: e.Reference, Stale: e.Stale}
	if entry.Text, entry.Binary = textOrBinary(e.Value); e.Counter {
		entry.Count = &e.Count
	}
	return entry
}

func entriesOf(found []node.Entry) []Entry {
	entries := make([]Entry, len(found))
	for i, e := range found {
		entries[i] = entryOf(e)
	}
	return entries
}

// Value returns the entry's bytes.
func (e Entry) Value() []byte { return bytesOf(e.Text, e.Binary) }

func textOrBinary(b []byte) (*string, []byte) {
	if utf8.Valid(b) {
		return new(string(b)), nil
	}
	return nil, b
}

func bytesOf(text *string, binary []byte) []byte {
	if text != nil {
		return []byte(*text)
	}
	return binary
}

// Entries is the reply of /v1/entries.
type Entries struct {
	Entries []Entry `json:"entries"`
}

// Peer is a peer and where to dial it.
type Peer struct {
	ID    peer.ID  `json:"id"`
	Addrs []string `json:"addrs"`
}

func peerOf(info peer.AddrInfo) Peer {
	p := Peer{ID: info.ID, Addrs: []string{}}
	for _, addr := range info.Addrs {
		p.Addrs = append(p.Addrs, addr.String())
	}
	return p
}

// Peers is the reply of /v1/providers and /v1/closest.
type Peers struct {
	Peers []Peer `json:"peers"`
}

// Announcement is the reply to a provide.
type Announcement struct {
	Copies int `json:"copies"`
}

// Error is the body of every reply that is not a success.
type Error struct {
	Status  int    `json:"-"`
	Message string `json:"error"`
	// CutOff says that the cause is node.ErrCutOff.
	CutOff bool `json:"cut_off,omitempty"`
	// Exists says that the cause is share.ErrExists.
	Exists bool `json:"exists,omitempty"`
	// ID makes the retry of a failed add count once.
	ID string `json:"id,omitempty"`
	// Entries has the values in a conflict.
	Entries []Entry `json:"entries,omitempty"`
}

func (e *Error) Error() string { return e.Message }

// Is lets a client test for the node's own errors.
func (e *Error) Is(target error) bool {
	switch target {
	case node.ErrNotFound:
		return e.Status == http.StatusNotFound
	case node.ErrInvalid:
		return e.Status == http.StatusBadRequest || e.Status == http.StatusRequestEntityTooLarge
	case node.ErrCutOff:
		return e.CutOff
	case share.ErrExists:
		return e.Exists
	}
	return false
}

func errorOf(err error) *Error {
	if e, ok := errors.AsType[*Error](err); ok {
		return e
	}
	e := &Error{Status: http.StatusServiceUnavailable, Message: err.Error(), CutOff: errors.Is(err, node.ErrCutOff), Exists: errors.Is(err, share.ErrExists)}
	if add, ok := errors.AsType[*node.AddError](err); ok {
		e.ID = add.ID
	}
	if conflict, ok := errors.AsType[*node.ConflictError](err); ok {
		e.Status, e.Entries = http.StatusConflict, entriesOf(conflict.Entries)
	} else if errors.Is(err, node.ErrNotFound) {
		e.Status, e.Message = http.StatusNotFound, strings.TrimPrefix(e.Message, "routing: ")
	} else if errors.Is(err, node.ErrInvalid) {
		e.Status = http.StatusBadRequest
	}
	return e
}
