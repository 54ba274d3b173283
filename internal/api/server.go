package api

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"time"

	"github.com/moby/sys/atomicwriter"

	"github.com/ringkad/ringkad/internal/delegated"
	"github.com/ringkad/ringkad/internal/task"
	"github.com/ringkad/ringkad/node"
	"github.com/ringkad/ringkad/node/name"
	"github.com/ringkad/ringkad/node/share"
)

const (
	// The files in a data folder through which a client finds its peer.
	urlFile, tokenFile = "api", "token"

	// requestTimeout bounds any request but a transfer, its wait for the node to join included.
	requestTimeout = time.Minute
	readTimeout    = 10 * time.Second
	// stopGrace lets requests that are under way finish.
	stopGrace = 2 * time.Second
)

// Server is the API of one node.
type Server struct {
	node    *node.Node
	shares  *share.Service
	log     *slog.Logger
	metrics *metrics
	ipns    *name.Service
	dir     string
	port    uint16 // as asked for
	url     string
	token   string
	http    http.Server
	served  chan error
	// streams ends those that would never finish by themselves.
	streams *task.Group

	delegateOn netip.AddrPort
	delegated  *delegated.Server // nil unless it was asked for
}

// Option adds to a Server.
type Option func(*Server)

// WithLog has each request logged at the debug level, without its parameters.
func WithLog(log *slog.Logger) Option { return func(s *Server) { s.log = log } }

// WithPort listens on that port, unless it is zero.
func WithPort(port uint16) Option { return func(s *Server) { s.port = port } }

// WithDelegatedRouting serves that too, on a listener of its own, unless the address is zero.
func WithDelegatedRouting(on netip.AddrPort) Option { return func(s *Server) { s.delegateOn = on } }

// Serve listens on loopback, and writes its address and a fresh token to the
// node's data folder.
func Serve(n *node.Node, shares *share.Service, options ...Option) (*Server, error) {
	s := &Server{node: n, shares: shares, dir: n.DataDir(), token: rand.Text(), served: make(chan error, 1)}
	s.streams, s.log, s.metrics = task.NewGroup(), slog.New(slog.DiscardHandler), newMetrics(n)
	for _, option := range options {
		option(s)
	}
	listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: int(s.port)})
	if err != nil {
		return nil, fmt.Errorf("cannot serve the API: %w", err)
	}
	s.url = "http://" + listener.Addr().String()
	s.http.ErrorLog = slog.NewLogLogger(s.log.Handler(), slog.LevelWarn)
	s.http.Handler, s.http.ReadTimeout, s.http.IdleTimeout = s.observe(Local(false, Authorized(s.token, "in the data folder", s.mux()))), readTimeout, time.Minute
	if s.delegateOn.IsValid() {
		if s.delegated, err = delegated.Serve(delegated.Config{Listen: s.delegateOn, Node: n, Metrics: s.metrics.registry, Log: s.log}); err != nil {
			return nil, errors.Join(err, listener.Close())
		}
	}
	for _, file := range [][2]string{{tokenFile, s.token}, {urlFile, s.url}} {
		if err := atomicwriter.WriteFile(filepath.Join(s.dir, file[0]), []byte(file[1]+"\n"), 0o600); err != nil {
			s.stopDelegating()
			return nil, errors.Join(err, listener.Close())
		}
	}
	go func() { s.served <- s.http.Serve(listener) }()
	return s, nil
}

// Close stops the server and removes its files.
func (s *Server) Close() error {
	_ = os.Remove(filepath.Join(s.dir, urlFile)) // clients go by the folder's lock, not by these
	_ = os.Remove(filepath.Join(s.dir, tokenFile))
	s.streams.Close()
	s.stopDelegating()
	ctx, cancel := context.WithTimeout(context.Background(), stopGrace)
	defer cancel()
	if s.http.Shutdown(ctx) != nil {
		_ = s.http.Close()
	}
	if err := <-s.served; !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

func (s *Server) stopDelegating() {
	if s.delegated != nil {
		_ = s.delegated.Close() // its only failure is that of a listener which is going anyway
	}
}

// reply turns an operation into a handler that answers in JSON.
func reply[T any](operation func(*request) (T, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		result, err := run(r, operation)
		WriteResult(w, result, err)
	}
}

// WriteResult answers with a result in JSON, or with the error if there is one.
func WriteResult[T any](w http.ResponseWriter, result T, err error) {
	if err != nil {
		WriteError(w, err)
		return
	}
	writeJSON(w, http.StatusOK, result)
}

func run[T any](r *http.Request, operation func(*request) (T, error)) (result T, err error) {
	ctx, cancel := context.WithTimeout(r.Context(), requestTimeout)
	defer cancel()
	parsed, err := parseRequest(r.WithContext(ctx))
	if err == nil {
		result, err = operation(parsed)
	}
	if errors.Is(err, context.DeadlineExceeded) {
		err = fmt.Errorf("the swarm did not answer within %v: %w", requestTimeout, err)
	}
	return result, err
}

// WriteError answers with an Error, and the status that suits it.
func WriteError(w http.ResponseWriter, err error) {
	e := errorOf(err)
	writeJSON(w, e.Status, e)
}

func writeJSON[T any](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // only a client that has gone makes this fail
}
