package api

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/http"
	"sync"
	"time"

	"github.com/ringkad/ringkad/node"
	"github.com/ringkad/ringkad/node/index"
)

// Item is a line of a range: an entry, and its subkey or, in an index, its key.
type Item struct {
	Key          *string `json:"key,omitempty"`
	KeyBinary    []byte  `json:"key_base64,omitempty"`
	Subkey       *string `json:"subkey,omitempty"`
	SubkeyBinary []byte  `json:"subkey_base64,omitempty"`
	Entry
}

func itemOf(e node.Entry) Item {
	item := Item{Entry: entryOf(e)}
	item.Key, item.KeyBinary = textOrBinary([]byte(e.Key))
	item.Subkey, item.SubkeyBinary = textOrBinary([]byte(e.Subkey))
	return item
}

// Names returns the item's key and subkey.
func (i Item) Names() (key, subkey string) {
	return string(bytesOf(i.Key, i.KeyBinary)), string(bytesOf(i.Subkey, i.SubkeyBinary))
}

// Event is a line of a watch.
type Event struct {
	Event node.Change `json:"event"`
	*Item             // nil for "synced" and "interrupted"
}

// Outcome is a line of the reply to a batch. A get has an entry, a write a
// receipt, and a failure an error with the status that it would have alone.
type Outcome struct {
	Line int       `json:"line"`
	Op   node.Verb `json:"op,omitempty"`
	Item
	Copies int `json:"copies,omitempty"`
	*Error
	Status int `json:"status,omitempty"`
}

// indexOf returns the index that a request names, or nil.
func (s *Server) indexOf(r *request) (*index.Index, error) {
	if r.Index == "" {
		return nil, nil
	}
	return index.Open(s.node, index.Config{Name: r.Index, As: r.Signer, By: r.By})
}

// do carries out one operation, on an entry or on an item of an index.
func (s *Server) do(r *request, verb node.Verb, value []byte) node.Result {
	op := node.Op{Verb: verb, Key: r.Key, Subkey: r.Subkey, Value: value, TTL: r.TTL, By: r.By, ID: r.ID}
	if r.N != nil {
		op.N = *r.N
	}
	if x, err := s.indexOf(r); err != nil {
		return node.Result{Err: err}
	} else if x != nil {
		return x.Do(r.Context(), op)
	}
	return s.node.Do(r.Context(), op, node.As(r.Signer))
}

func (s *Server) add(r *request) (Receipt, error) {
	if r.N == nil {
		return Receipt{}, badRequest(errors.New(`parameter "n" is missing`))
	}
	result := s.do(r, node.Add, nil)
	receipt := receiptOf(result.Receipt)
	receipt.Count = &result.Receipt.Count
	return receipt, result.Err
}

// span narrows a range or a watch to one subkey if the request names one.
func (r *request) span() node.Span {
	if r.Subkey != "" {
		return node.Span{From: r.Subkey, To: r.Subkey + "\x00"}
	}
	return r.Span
}

func (s *Server) scan(r *request) iter.Seq2[Item, error] {
	x, err := s.indexOf(r)
	if err != nil {
		return failed[Item](err)
	}
	entries := s.node.Range(r.Context(), r.Key, r.span(), node.By(r.By))
	if x != nil {
		entries = x.Range(r.Context(), r.Span)
	}
	return func(yield func(Item, error) bool) {
		count := 0
		for e, err := range entries {
			item := itemOf(e)
			if x != nil {
				item.Subkey = nil
			}
			if count++; !yield(item, err) || count == r.Limit {
				return
			}
		}
	}
}

func (s *Server) watch(r *request) iter.Seq2[Event, error] {
	return convert(s.node.Watch(r.Context(), r.Key, r.span(), node.By(r.By)), func(e node.Event) Event {
		if e.Key == "" {
			return Event{Event: e.Change}
		}
		item := itemOf(e.Entry)
		if e.Change != node.Stored {
			item.Text, item.Count = nil, nil
		}
		return Event{e.Change, &item}
	})
}

// batch answers while it reads.
func (s *Server) batch(w http.ResponseWriter, r *http.Request) {
	control := http.NewResponseController(w)
	if err := errors.Join(control.EnableFullDuplex(), control.SetReadDeadline(time.Time{})); err != nil {
		WriteError(w, err)
		return
	}
	lines(s, s.outcomes)(w, r)
}

func (s *Server) outcomes(r *request) iter.Seq2[Outcome, error] {
	x, err := s.indexOf(r)
	if err != nil {
		return failed[Outcome](err)
	}
	// A bad line goes through as an operation that is refused, and so keeps its place.
	var mu sync.Mutex
	var pending []scriptLine // at most the batch's two windows
	ops := func(yield func(node.Op) bool) {
		for line := range readScript(r.Body) {
			mu.Lock()
			pending = append(pending, line)
			mu.Unlock()
			if line.err != nil {
				line.op = node.Op{}
			} else if line.op.Verb == node.Get && line.op.By == "" {
				line.op.By = r.By
			}
			if !yield(line.op) {
				return
			}
		}
	}
	results := s.node.Batch(r.Context(), ops, node.As(r.Signer))
	if x != nil {
		results = x.Batch(r.Context(), ops)
	}
	return func(yield func(Outcome, error) bool) {
		for result := range results {
			mu.Lock()
			line := pending[0]
			pending[0], pending = scriptLine{}, pending[1:]
			mu.Unlock()
			if !yield(outcomeOf(line, result), nil) {
				return
			}
		}
		if err := context.Cause(r.Context()); err != nil {
			yield(Outcome{}, err)
		}
	}
}

func outcomeOf(line scriptLine, result node.Result) Outcome {
	o := Outcome{Line: line.number, Op: line.op.Verb, Copies: result.Receipt.Copies}
	switch {
	case line.err != nil:
		result.Err = badRequest(fmt.Errorf("line %d: %w", line.number, line.err))
	case result.Err != nil:
	case o.Op == node.Get:
		o.Entry = entryOf(result.Entry)
	case o.Op == node.Add:
		o.Count = &result.Receipt.Count
	}
	if o.Op == node.Provide && line.op.CID.Defined() {
		o.Key = new(line.op.CID.String())
	} else if line.op.Key != "" && len(line.op.Key) <= node.MaxKey {
		o.Key, o.KeyBinary = textOrBinary([]byte(line.op.Key))
	}
	if line.op.Subkey != "" && line.err == nil {
		o.Subkey, o.SubkeyBinary = textOrBinary([]byte(line.op.Subkey))
	}
	if result.Err != nil {
		o.Error = errorOf(result.Err)
		o.Status = o.Error.Status
	}
	return o
}

// Add adds to a counter.
func (c Client) Add(ctx context.Context, p Params) (Receipt, error) {
	return call[Receipt](ctx, c, http.MethodPost, "/v1/add", p, nil)
}

// Range streams the entries under a key, or the items of an index.
func (c Client) Range(ctx context.Context, p Params) iter.Seq2[Line[Item], error] {
	return stream[Item](ctx, c, http.MethodGet, "/v1/range", p, nil)
}

// Watch streams the changes under a key.
func (c Client) Watch(ctx context.Context, p Params) iter.Seq2[Line[Event], error] {
	return stream[Event](ctx, c, http.MethodGet, "/v1/watch", p, nil)
}

// Verdict is the part of an Outcome that says whether it failed.
type Verdict struct {
	Line   int    `json:"line"`
	Error  string `json:"error"`
	Status int    `json:"status"`
}

// Batch streams a script to the peer, and the outcome of each line back.
func (c Client) Batch(ctx context.Context, p Params, script io.Reader) iter.Seq2[Line[Verdict], error] {
	// A script cannot be sent twice, so the peer must be there first.
	if _, err := call[Status](ctx, c, http.MethodGet, "/v1/status", Params{}, nil); err != nil {
		return failed[Line[Verdict]](err)
	}
	return stream[Verdict](ctx, c, http.MethodPost, "/v1/batch", p, script)
}
