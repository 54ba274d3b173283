// Package dashboard serves a live view of a testnet, or of one peer, to a browser on
// this machine. It keeps no state and does nothing by itself: the page asks, and each
// question goes on to the peers' own APIs.
package dashboard

import (
	"context"
	"crypto/rand"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/ringkad/ringkad/internal/api"
	"github.com/ringkad/ringkad/testnet"
)

const (
	// policy lets the page load and call nothing but this server.
	policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
		"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
	readTimeout = 10 * time.Second
)

//go:embed page
var files embed.FS

// Config says what a dashboard shows.
type Config struct {
	// Testnet, if set, is shown whole, with controls. Otherwise the peer on Dir is shown,
	// and nothing is changed.
	Testnet *testnet.Processes
	Dir     string
	// Port is on 127.0.0.1. Zero picks a free one.
	Port uint16
}

type dashboard struct {
	Config
	connections *http.Transport // to the peers
	changing    sync.Mutex      // a testnet takes one change at a time
}

// Serve calls ready with the page's URL, which holds its token, and serves until ctx ends.
func Serve(ctx context.Context, config Config, ready func(url string) error) error {
	listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: int(config.Port)})
	if err != nil {
		return fmt.Errorf("cannot serve the dashboard: %w", err)
	}
	d, token := &dashboard{Config: config, connections: &http.Transport{IdleConnTimeout: time.Minute / 2}}, rand.Text()
	defer d.connections.CloseIdleConnections()
	// A browser never sends the fragment, so the token stays out of its caches and referrers.
	if err := ready("http://" + listener.Addr().String() + "/#" + token); err != nil {
		return errors.Join(err, listener.Close())
	}
	server := http.Server{Handler: d.handler(token), ReadTimeout: readTimeout, IdleTimeout: time.Minute, BaseContext: func(net.Listener) context.Context { return ctx }}
	served := make(chan error, 1)
	go func() { served <- server.Serve(listener) }()
	select {
	case err := <-served:
		return err
	case <-ctx.Done():
		err := server.Close()
		d.changing.Lock() // a change has ctx too, and first ends the peers that it was starting
		defer d.changing.Unlock()
		if failure := <-served; !errors.Is(failure, http.ErrServerClosed) {
			return failure
		}
		return err
	}
}

// handler guards the data as the API does. The page itself holds none.
func (d *dashboard) handler(token string) http.Handler {
	data, all := http.NewServeMux(), http.NewServeMux()
	data.Handle("GET /data/swarm", answer(d.swarm))
	data.Handle("GET /data/table", answer(d.table))
	data.Handle("GET /data/election", answer(d.election))
	data.Handle("GET /data/trace", answer(d.trace))
	data.Handle("POST /data/probe", answer(d.probe))
	if d.Testnet != nil {
		data.Handle("POST /data/put", answer(d.put))
		data.Handle("POST /data/{change}", answer(d.change))
	}
	page, _ := fs.Sub(files, "page") // the name is valid
	all.Handle("/data/", api.Authorized(token, "at the end of the address that the command printed", data))
	all.Handle("/", http.FileServerFS(page))
	return api.Local(true, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", policy)
		w.Header().Set("Cache-Control", "no-store")
		all.ServeHTTP(w, r)
	}))
}

func answer[T any](operation func(*http.Request) (T, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		result, err := operation(r)
		api.WriteResult(w, result, err)
	}
}

func badRequest(err error) error {
	return &api.Error{Status: http.StatusBadRequest, Message: err.Error()}
}
