package api

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"iter"
	"net/http"
	"sync"
	"time"
)

const (
	jsonLines = "application/jsonl"
	// flushAfter lets lines that come together share a write.
	flushAfter = time.Millisecond
)

// LineWriter passes a stream on in few writes, and with no more than flushAfter of delay.
type LineWriter struct {
	mu      sync.Mutex
	buffer  *bufio.Writer
	sent    func() error
	timer   *time.Timer // nil while nothing waits
	stopped bool
}

// NewLineWriter calls sent, unless it is nil, after each flush.
func NewLineWriter(w io.Writer, sent func() error) *LineWriter {
	return &LineWriter{buffer: bufio.NewWriterSize(w, 64<<10), sent: sent}
}

// Write takes whole lines. A failure may show only in a later call, or in Close.
func (l *LineWriter) Write(lines []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.timer == nil {
		l.timer = time.AfterFunc(flushAfter, func() { _ = l.flush(false) })
	}
	return l.buffer.Write(lines)
}

// Close writes what is left. Nothing is written after it.
func (l *LineWriter) Close() error { return l.flush(true) }

func (l *LineWriter) flush(last bool) (err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.stopped {
		return nil
	}
	if l.timer, l.stopped, err = nil, last, l.buffer.Flush(); err == nil && l.sent != nil {
		err = l.sent()
	}
	return err
}

// failureLine ends a stream that fails after its first line.
type failureLine struct {
	Failure *Error `json:"failure,omitempty"`
	Status  int    `json:"status,omitempty"`
}

func failureLineOf(err error) failureLine {
	e := errorOf(err)
	return failureLine{e, e.Status}
}

func (l failureLine) err() error {
	if l.Failure == nil {
		return nil
	}
	l.Failure.Status = l.Status
	return l.Failure
}

// lines turns an operation that may go on for any time into a handler that answers
// with a line of JSON for each item. A failure before the first gets its own status.
func lines[T any](s *Server, operation func(*request) iter.Seq2[T, error]) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := s.streams.Within(r.Context())
		defer cancel()
		parsed, err := parseRequest(r.WithContext(ctx))
		if err != nil {
			WriteError(w, err)
			return
		}
		w.Header().Set("Content-Type", jsonLines)
		var out *LineWriter
		for item, err := range operation(parsed) {
			if err != nil && out == nil {
				WriteError(w, err)
				return
			} else if out == nil {
				out = NewLineWriter(w, http.NewResponseController(w).Flush)
				defer out.Close()
			}
			encoder := json.NewEncoder(out)
			if encoder.SetEscapeHTML(false); err != nil {
				_ = encoder.Encode(failureLineOf(err)) // only a client that has gone makes this fail
				return
			} else if encoder.Encode(item) != nil {
				return
			}
		}
	}
}

// convert applies f to the items of a stream.
func convert[T, U any](items iter.Seq2[T, error], f func(T) U) iter.Seq2[U, error] {
	return func(yield func(U, error) bool) {
		for item, err := range items {
			if !yield(f(item), err) {
				return
			}
		}
	}
}

func failed[T any](err error) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) { yield(*new(T), err) }
}

// Line is an item of a stream, and its JSON with a newline.
type Line[T any] struct {
	Item T
	JSON []byte
}

var errEnough = errors.New("the reader has enough")

// stream yields the lines of a reply. An error is the last thing that it yields.
func stream[T any](ctx context.Context, c Client, method, path string, p Params, body io.Reader) iter.Seq2[Line[T], error] {
	return func(yield func(Line[T], error) bool) {
		err := c.do(ctx, method, path, p, func() io.Reader { return body }, func(response *http.Response) error {
			for reader := bufio.NewReaderSize(response.Body, 64<<10); ; {
				text, err := reader.ReadBytes('\n')
				var end failureLine
				switch line := (Line[T]{JSON: text}); {
				case errors.Is(err, io.EOF) && len(text) == 0:
					return nil
				case bytes.HasPrefix(text, []byte(`{"failure":`)) && json.Unmarshal(text, &end) == nil:
					return end.err()
				case err != nil || json.Unmarshal(text, &line.Item) != nil:
					return c.brokeOff(ctx)
				case !yield(line, nil):
					return errEnough
				}
			}
		})
		if err != nil && !errors.Is(err, errEnough) {
			yield(Line[T]{}, err)
		}
	}
}
