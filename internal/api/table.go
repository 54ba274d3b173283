package api

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
)

// route is one operation, and all that a request for it may carry.
type route struct {
	pattern    string
	parameters string // separated by spaces
	body       bodyKind
	handler    http.HandlerFunc
}

type bodyKind uint8

const (
	bodyNone   bodyKind = iota
	bodyValue           // the handler reads it with request.value, which bounds it
	bodyStream          // of any length, a bounded line at a time
)

func (s *Server) routes() []route {
	const (
		read   = "key subkey by index"
		span   = "key subkey by prefix from to"
		source = "cid key subkey by within rate max_bytes max_files"
	)
	return []route{
		{"GET /v1/status", "", bodyNone, reply(func(*request) (Status, error) { return s.Status(), nil })},
		{"GET /v1/ready", "", bodyNone, reply(s.ready)},
		{"GET /v1/ring", "", bodyNone, reply(s.ring)},
		{"GET /v1/election", "", bodyNone, reply(func(*request) (Election, error) { return Election{s.node.Tokens()}, nil })},
		{"GET /v1/table", "", bodyNone, reply(func(*request) (Table, error) { return Table{s.node.Table()}, nil })},
		{"GET /v1/health", "", bodyNone, reply(s.health)},
		{"PUT /v1/value", "key subkey index ttl", bodyValue, reply(s.put)},
		{"GET /v1/value", read, bodyNone, s.value},
		{"DELETE /v1/value", "key subkey index", bodyNone, reply(s.delete)},
		{"GET /v1/entry", read, bodyNone, reply(s.entry)},
		{"GET /v1/entries", read, bodyNone, reply(s.entries)},
		{"POST /v1/add", "key subkey n ttl id", bodyNone, reply(s.add)},
		{"GET /v1/range", span + " index reverse limit", bodyNone, lines(s, s.scan)},
		{"GET /v1/watch", span, bodyNone, lines(s, s.watch)},
		{"POST /v1/batch", "by index", bodyStream, s.batch},
		{"GET /v1/trace", "key subkey by", bodyNone, reply(s.trace)},
		{"PUT /v1/providers", "cid", bodyNone, reply(s.provide)},
		{"GET /v1/providers", "cid limit", bodyNone, reply(s.providers)},
		{"DELETE /v1/providers", "cid", bodyNone, reply(s.unprovide)},
		{"GET /v1/peer", "id", bodyNone, reply(s.findPeer)},
		{"GET /v1/closest", "key", bodyNone, reply(s.closest)},
		{"PUT /v1/name", "value lifetime ttl", bodyNone, s.onName(s.publishName)},
		{"GET /v1/name", "name", bodyNone, s.onName(s.resolveName)},
		{"DELETE /v1/name", "", bodyNone, s.onName(s.stopName)},
		{"POST /v1/broadcast", "topic prefix", bodyValue, reply(s.broadcast)},
		{"GET /v1/listen", "topic", bodyNone, lines(s, s.listen)},
		{"GET /v1/stats", "", bodyNone, reply(s.stats)},
		{"GET /v1/query", "text limit walk", bodyNone, reply(s.query)},
		{"GET /v1/searchable", "", bodyNone, reply(s.names)},
		{"PUT /v1/searchable", "name detail", bodyNone, reply(s.addName)},
		{"DELETE /v1/searchable", "name", bodyNone, reply(s.removeName)},
		{"PUT /v1/shares", "path hidden searchable key subkey ttl progress", bodyNone, transfer(s.share)},
		{"GET /v1/shares", "progress", bodyNone, transfer(s.listShares)},
		{"DELETE /v1/shares", "cid progress", bodyNone, transfer(s.unshare)},
		{"POST /v1/fetch", source + " path force seed progress", bodyNone, transfer(s.fetch)},
		{"GET /v1/listing", source + " progress", bodyNone, transfer(s.listing)},
		{"GET /v1/content", source, bodyNone, s.content},
		{"GET /v1/backup", "", bodyNone, s.backup},
		{"GET /metrics", "", bodyNone, s.metrics.serve},
		{"GET /debug/pprof/{profile...}", "seconds debug gc", bodyNone, profile},
	}
}

func (s *Server) mux() http.Handler {
	mux := http.NewServeMux()
	for _, r := range s.routes() {
		mux.Handle(r.pattern, r)
	}
	// A 404 would read as "there is no such entry".
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		WriteError(w, &Error{Status: http.StatusNotImplemented, Message: fmt.Sprintf("this peer has no operation %s %.80q", r.Method, r.URL.Path)})
	})
	return mux
}

// ServeHTTP refuses what the operation would ignore.
func (o route) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	taken := strings.Fields(o.parameters)
	for name := range r.URL.Query() {
		if !slices.Contains(taken, name) {
			WriteError(w, badRequest(fmt.Errorf("parameter %.40q is unknown to %s, which takes %q", name, o.pattern, taken)))
			return
		}
	}
	if o.body == bodyNone && hasBody(r) {
		WriteError(w, &Error{Status: http.StatusRequestEntityTooLarge, Message: o.pattern + " takes no body; parameters go in the URL"})
		return
	}
	o.handler(w, r)
}

func hasBody(r *http.Request) bool {
	if r.ContentLength >= 0 {
		return r.ContentLength > 0
	}
	n, _ := io.CopyN(io.Discard, r.Body, 1)
	return n > 0
}
