package api

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/ringkad/ringkad/node"
	"github.com/ringkad/ringkad/node/share"
	"github.com/ringkad/ringkad/protocol"
)

const (
	progressEvery = 100 * time.Millisecond
	// sizeHeader and errorTrailer are for a client that takes trailers.
	sizeHeader, errorTrailer = "Ringkad-Size", "Ringkad-Error"
)

// Share is a file or folder that the peer serves.
type Share struct {
	CID       string    `json:"cid"`
	Path      string    `json:"path"`
	Files     int64     `json:"files"`
	Bytes     int64     `json:"bytes"`
	Hidden    int64     `json:"hidden"` // names that were left out
	Since     time.Time `json:"since"`
	Announced bool      `json:"announced"`
	Problem   string    `json:"problem,omitempty"`
	// Earlier has the other CIDs under which a new share's path is still served.
	Earlier []string `json:"earlier,omitempty"`
	// Publisher is set if the request gave it a name.
	Publisher string `json:"publisher,omitempty"`
}

// Shares is the reply of GET and DELETE /v1/shares.
type Shares struct {
	Shares []Share `json:"shares"`
}

func sharesOf(found ...share.Share) Shares {
	shares := make([]Share, len(found))
	for i, s := range found {
		shares[i] = Share{s.CID.String(), s.Path, s.Files, s.Bytes, s.Hidden, s.Since.UTC(), s.Announced, s.Problem, nil, ""}
		for _, c := range s.Earlier {
			shares[i].Earlier = append(shares[i].Earlier, c.String())
		}
	}
	return Shares{shares}
}

// Progress is share.Progress in JSON.
type Progress struct {
	Bytes     int64 `json:"bytes"`
	Total     int64 `json:"total"`
	Files     int64 `json:"files"`
	Received  int64 `json:"received"`
	Providers int   `json:"providers"`
}

// Fetched is the reply of /v1/fetch.
type Fetched struct {
	CID  string `json:"cid"`
	Path string `json:"path"`
	Progress
}

// Listing is the reply of /v1/listing.
type Listing struct {
	Entries []ListEntry `json:"entries"`
}

// ListEntry is a file, folder or symlink in a listing.
type ListEntry struct {
	Name   string     `json:"name"`
	CID    string     `json:"cid"`
	Kind   share.Kind `json:"kind"`
	Size   int64      `json:"size"`
	Target string     `json:"target,omitempty"`
}

// event is a line of a reply that shows progress. The last has a result or an error.
type event[T any] struct {
	Progress *Progress `json:"progress,omitempty"`
	Result   *T        `json:"result,omitempty"`
	failureLine
}

// transfer turns an operation that may take any time into a handler. If the request
// asks for progress, the reply is a line of JSON for each event.
func transfer[T any](operation func(*request, func(share.Progress)) (T, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		parsed, err := parseRequest(r)
		var result T
		if err != nil || !parsed.Progress {
			if err == nil {
				result, err = operation(parsed, nil)
			}
			WriteResult(w, result, err)
			return
		}
		w.Header().Set("Content-Type", jsonLines)
		lines, last := json.NewEncoder(w), time.Now()
		result, err = operation(parsed, func(p share.Progress) {
			if time.Since(last) >= progressEvery {
				last = time.Now()
				// A client that has gone ends the request's context.
				_, _ = lines.Encode(event[T]{Progress: (*Progress)(&p)}), http.NewResponseController(w).Flush()
			}
		})
		end := event[T]{Result: &result}
		if err != nil {
			end = event[T]{failureLine: failureLineOf(err)}
		}
		_ = lines.Encode(end)
	}
}

// absolutePath refuses a relative one, which would start where the peer happens to run.
func (r *request) absolutePath() (string, error) {
	if !filepath.IsAbs(r.Path) {
		return "", badRequest(errors.New(`parameter "path" must be an absolute path`))
	}
	return r.Path, nil
}

func (s *Server) share(r *request, progress func(share.Progress)) (Share, error) {
	path, err := r.absolutePath()
	if err == nil && r.Key != "" {
		if err = protocol.CheckKey(r.Key, r.Subkey); err != nil {
			err = badRequest(err)
		}
	}
	if err != nil {
		return Share{}, err
	}
	shared, err := s.shares.Share(r.Context(), path, share.Options{Hidden: r.Hidden, Progress: progress})
	reply := sharesOf(shared).Shares[0]
	if err == nil && r.Searchable {
		if err = s.node.AddName(filepath.Base(path), reply.CID); err != nil {
			err = fmt.Errorf("%s is shared, but could not be made searchable: %w", shared.CID, err)
		}
	}
	if err != nil || r.Key == "" {
		return reply, err
	}
	receipt, err := s.shares.Name(r.Context(), r.Key, shared.CID, r.options()...)
	if reply.Publisher = receipt.Publisher.String(); err != nil {
		err = fmt.Errorf("%s is shared, but could not be named: %w", shared.CID, err)
	}
	return reply, err
}

func (s *Server) listShares(r *request, _ func(share.Progress)) (Shares, error) {
	found, err := s.shares.Shares(r.Context())
	return sharesOf(found...), err
}

func (s *Server) unshare(r *request, _ func(share.Progress)) (Shares, error) {
	removed, err := s.shares.Unshare(r.Context(), r.CID)
	for _, name := range s.node.Names() {
		if err == nil && name.Detail == r.CID.String() {
			err = s.node.RemoveName(name.Name)
		}
	}
	return sharesOf(removed...), err
}

// source returns what a request asks for: a CID or a name, and a path within it.
func (s *Server) source(r *request, progress func(share.Progress)) (ref share.Ref, options share.FetchOptions, err error) {
	ref = share.Ref{CID: r.CID, Path: r.Within}
	if r.CID.Defined() == (r.Key != "") {
		err = badRequest(errors.New(`give either "cid" or "key"`))
	} else if r.Key != "" {
		ref.CID, err = s.shares.Resolve(r.Context(), r.Key, node.Subkey(r.Subkey), node.By(r.By))
	}
	return ref, share.FetchOptions{MaxBytes: r.MaxBytes, MaxFiles: r.MaxFiles, Rate: r.Rate, Progress: progress, Replace: r.Force, Seed: r.Seed}, err
}

func (s *Server) fetch(r *request, progress func(share.Progress)) (Fetched, error) {
	path, err := r.absolutePath()
	if err != nil {
		return Fetched{}, err
	}
	ref, options, err := s.source(r, progress)
	if err != nil {
		return Fetched{}, err
	}
	done, err := s.shares.Fetch(r.Context(), ref, path, options)
	return Fetched{done.CID.String(), path, Progress(done.Progress)}, err
}

func (s *Server) listing(r *request, _ func(share.Progress)) (Listing, error) {
	ref, options, err := s.source(r, nil)
	if err != nil {
		return Listing{}, err
	}
	found, err := s.shares.List(r.Context(), ref, options)
	entries := make([]ListEntry, len(found))
	for i, e := range found {
		entries[i] = ListEntry{e.Name, e.CID.String(), e.Kind, e.Size, e.Target}
	}
	return Listing{entries}, err
}

// content answers with a file's bytes. A failure on the way cuts the reply short of
// its Content-Length, or is in a trailer for a client that takes those.
func (s *Server) content(w http.ResponseWriter, r *http.Request) {
	body := &lateHeader{ResponseWriter: w, trailers: strings.Contains(r.Header.Get("TE"), "trailers")}
	parsed, err := parseRequest(r)
	if err == nil {
		var ref share.Ref
		var options share.FetchOptions
		if ref, options, err = s.source(parsed, func(p share.Progress) { body.size = p.Total }); err == nil {
			_, err = s.shares.Stream(r.Context(), ref, body, options)
		}
	}
	switch {
	case err == nil:
		_, _ = io.WriteString(body, "") // the headers of an empty file
	case !body.sent:
		WriteError(w, err)
	case body.trailers:
		w.Header().Set(errorTrailer, strconv.QuoteToASCII(err.Error()))
	}
}

// lateHeader sends the headers with the first bytes, so that until then a failure
// can have its status.
type lateHeader struct {
	http.ResponseWriter
	trailers, sent bool
	size           int64
}

func (w *lateHeader) Write(b []byte) (int, error) {
	if h, size := w.Header(), strconv.FormatInt(w.size, 10); !w.sent {
		w.sent = true
		if h.Set("Content-Type", "application/octet-stream"); w.trailers {
			h.Set(sizeHeader, size)
			h.Set("Trailer", errorTrailer)
		} else {
			h.Set("Content-Length", size)
		}
	}
	return w.ResponseWriter.Write(b)
}
