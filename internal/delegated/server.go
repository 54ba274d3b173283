// Package delegated serves Delegated Routing V1, the HTTP API through which browsers
// and other programs without a DHT look up providers, peers and IPNS records.
package delegated

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"time"

	"github.com/ipfs/boxo/ipns"
	routing "github.com/ipfs/boxo/routing/http/server"
	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/net/netutil"

	"github.com/ringkad/ringkad/internal/task"
	"github.com/ringkad/ringkad/node"
	"github.com/ringkad/ringkad/protocol"
)

// Anyone who reaches the listener may use it, so all that they can take is bounded.
const (
	maxConnections = 512
	maxRequests    = 64 // each is a lookup
	maxHeaderBytes = 16 << 10
	maxStreamed    = 1000

	readTimeout  = 10 * time.Second
	writeTimeout = routing.DefaultRoutingTimeout + readTimeout
	idleTimeout  = 30 * time.Second
)

// Config describes a server.
type Config struct {
	Listen  netip.AddrPort
	Node    *node.Node
	Metrics prometheus.Registerer
	Log     *slog.Logger
}

// Server answers on a listener of its own, with no token.
type Server struct {
	url      string
	http     http.Server
	tasks    *task.Group // the listener, and every request
	requests chan struct{}
}

type scopeKey struct{}

// Serve starts a server.
func Serve(config Config) (*Server, error) {
	listener, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(config.Listen))
	if err != nil {
		return nil, fmt.Errorf("cannot serve delegated routing: %w", err)
	}
	s := &Server{url: "http://" + listener.Addr().String(), tasks: task.NewGroup(), requests: make(chan struct{}, maxRequests)}
	s.http = http.Server{
		Handler:     s.admit(routing.Handler(router{config.Node}, routing.WithPrometheusRegistry(config.Metrics), routing.WithStreamingRecordsLimit(maxStreamed))),
		ReadTimeout: readTimeout, WriteTimeout: writeTimeout, IdleTimeout: idleTimeout, MaxHeaderBytes: maxHeaderBytes,
		ErrorLog:    slog.NewLogLogger(config.Log.Handler(), slog.LevelWarn),
		BaseContext: func(net.Listener) context.Context { return s.tasks.Context() },
	}
	s.tasks.Go(func(context.Context) {
		if err := s.http.Serve(netutil.LimitListener(listener, maxConnections)); !errors.Is(err, http.ErrServerClosed) {
			config.Log.Error("delegated routing has stopped", "error", err)
		}
	})
	return s, nil
}

// URL is what a client is given, without /routing/v1.
func (s *Server) URL() string { return s.url }

// Close ends the requests that are under way, and waits for them.
func (s *Server) Close() error {
	defer s.tasks.Close()
	return s.http.Close()
}

func (s *Server) admit(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// The specification opens it to every web page.
		h := w.Header()
		h.Set("Access-Control-Allow-Origin", "*")
		h.Set("Access-Control-Allow-Methods", "GET, PUT, OPTIONS")
		h.Set("Access-Control-Allow-Headers", "Accept, Content-Type")
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("Content-Security-Policy", "sandbox") // boxo's errors quote the request, and name no type
		switch {
		case r.Method == http.MethodOptions:
			w.WriteHeader(http.StatusNoContent)
			return
		case r.ContentLength > int64(ipns.MaxRecordSize):
			http.Error(w, "a record is at most 10 KiB", http.StatusRequestEntityTooLarge)
			return
		case !s.tasks.Enter():
			http.Error(w, "this peer is stopping", http.StatusServiceUnavailable)
			return
		}
		defer s.tasks.Leave()
		select {
		case s.requests <- struct{}{}:
			defer func() { <-s.requests }()
			r.Body = http.MaxBytesReader(w, r.Body, int64(ipns.MaxRecordSize))
			next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), scopeKey{}, scopeOf(r))))
		default:
			h.Set("Retry-After", "1")
			http.Error(w, "this peer is busy", http.StatusTooManyRequests)
		}
	})
}

// scopeOf takes a request that a proxy has passed on for one from anywhere.
func scopeOf(r *http.Request) protocol.Scope {
	from, err := netip.ParseAddrPort(r.RemoteAddr)
	if err != nil || r.Header.Get("Forwarded") != "" || r.Header.Get("X-Forwarded-For") != "" {
		return protocol.Public
	}
	return protocol.ScopeOfIP(from.Addr())
}
