package api

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/ringkad/ringkad/internal/task"
	"github.com/ringkad/ringkad/node"
	"github.com/ringkad/ringkad/storage"
)

const (
	// startWait is how long a peer may take from locking its folder to serving.
	// A large store is checked first.
	startWait = time.Minute
	// statusWait tells a busy peer from one that is stopped or hung.
	statusWait = 5 * time.Second
	startPoll  = 10 * time.Millisecond
)

// ErrNoPeer means that no peer is running on a data folder.
var ErrNoPeer = errors.New("no peer is running")

// Client reaches the peer of one data folder.
type Client struct {
	Dir string
	// Grace is how long to wait for a peer that has been launched, but has not
	// locked its folder yet.
	Grace time.Duration
	// Reuse, if set, keeps connections open between requests.
	Reuse *http.Transport
}

func noBody() io.Reader { return nil }

// call sends a request that is answered promptly, in JSON.
func call[T any](ctx context.Context, c Client, method, path string, p Params, body []byte) (result T, err error) {
	ctx, cancel := context.WithTimeout(ctx, startWait+requestTimeout+readTimeout)
	defer cancel()
	err = c.do(ctx, method, path, p, func() io.Reader { return bytes.NewReader(body) }, func(response *http.Response) error { return json.NewDecoder(response.Body).Decode(&result) })
	return result, err
}

// do sends a request once the peer serves, and has read take a reply of success.
// The files of a peer that was killed lead nowhere, or to a stranger, so it goes
// by the folder's lock.
func (c Client) do(ctx context.Context, method, path string, p Params, body func() io.Reader, read func(*http.Response) error) (err error) {
	for start := time.Now(); ; {
		_, running := storage.Owner(c.Dir)
		if running {
			var response *http.Response
			if response, err = c.send(ctx, method, path, p, body()); err == nil {
				defer response.Body.Close()
				if err = read(response); err == nil {
					_, _ = io.Copy(io.Discard, response.Body) // so that the connection can be used again
				}
				return err
			} else if !notServing(err) {
				return err
			}
		}
		switch waited := time.Since(start); {
		case !running && waited >= c.Grace:
			return fmt.Errorf("%w on %s", ErrNoPeer, c.Dir)
		case waited >= startWait:
			return fmt.Errorf("the peer on %s does not serve its API: %w", c.Dir, err)
		case !task.Sleep(ctx, startPoll):
			return fmt.Errorf("the peer on %s is still starting: %w", c.Dir, ctx.Err())
		}
	}
}

// notServing reports whether a request failed before the peer could see it.
func notServing(err error) bool {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Status == http.StatusUnauthorized
	}
	dial, ok := errors.AsType[*net.OpError](err)
	return ok && dial.Op == "dial" || errors.Is(err, fs.ErrNotExist)
}

func (c Client) send(ctx context.Context, method, path string, p Params, body io.Reader) (*http.Response, error) {
	url, err := os.ReadFile(filepath.Join(c.Dir, urlFile))
	if err != nil {
		return nil, err
	}
	token, err := os.ReadFile(filepath.Join(c.Dir, tokenFile))
	if err != nil {
		return nil, err
	}
	r, err := http.NewRequestWithContext(ctx, method, strings.TrimSpace(string(url))+path, body)
	if err != nil {
		return nil, err
	}
	r.Header.Set("Authorization", "Bearer "+strings.TrimSpace(string(token)))
	r.Header.Set("TE", "trailers")
	if err := p.encode(r); err != nil {
		return nil, err
	}
	client := http.Client{Transport: cmp.Or(c.Reuse, &http.Transport{DisableKeepAlives: true})} // and no proxy
	response, err := client.Do(r)
	if err != nil {
		return nil, fmt.Errorf("the peer on %s did not answer: %w", c.Dir, errors.Unwrap(err))
	}
	if response.StatusCode == http.StatusOK {
		return response, nil
	}
	defer response.Body.Close()
	failure := &Error{Status: response.StatusCode}
	if json.NewDecoder(response.Body).Decode(failure) != nil {
		return nil, fmt.Errorf("the peer on %s answered %s", c.Dir, response.Status)
	}
	return nil, failure
}

// Status returns the peer's status at once.
func (c Client) Status(ctx context.Context) (Status, error) {
	ctx, cancel := context.WithTimeout(ctx, c.Grace+statusWait)
	defer cancel()
	return call[Status](ctx, c, http.MethodGet, "/v1/status", Params{}, nil)
}

// Ready is Status once the peer has joined and caught up.
func (c Client) Ready(ctx context.Context) (Status, error) {
	return call[Status](ctx, c, http.MethodGet, "/v1/ready", Params{}, nil)
}

// Ring returns the peer's ring, as it sees it.
func (c Client) Ring(ctx context.Context) (Ring, error) {
	return call[Ring](ctx, c, http.MethodGet, "/v1/ring", Params{}, nil)
}

// Election returns the tokens that the peer sent in its last election.
func (c Client) Election(ctx context.Context) (Election, error) {
	return call[Election](ctx, c, http.MethodGet, "/v1/election", Params{}, nil)
}

// Table returns the members of the peer's routing table.
func (c Client) Table(ctx context.Context) (Table, error) {
	return call[Table](ctx, c, http.MethodGet, "/v1/table", Params{}, nil)
}

// Put publishes a value.
func (c Client) Put(ctx context.Context, p Params, value []byte) (Receipt, error) {
	return call[Receipt](ctx, c, http.MethodPut, "/v1/value", p, value)
}

// Delete removes the publisher's entry.
func (c Client) Delete(ctx context.Context, p Params) (Receipt, error) {
	return call[Receipt](ctx, c, http.MethodDelete, "/v1/value", p, nil)
}

// Get returns the entry on which all publishers agree.
func (c Client) Get(ctx context.Context, p Params) (Entry, error) {
	return call[Entry](ctx, c, http.MethodGet, "/v1/entry", p, nil)
}

// GetAll returns every publisher's entry.
func (c Client) GetAll(ctx context.Context, p Params) (Entries, error) {
	return call[Entries](ctx, c, http.MethodGet, "/v1/entries", p, nil)
}

// Trace returns the course of a lookup.
func (c Client) Trace(ctx context.Context, p Params) (node.Trace, error) {
	return call[node.Trace](ctx, c, http.MethodGet, "/v1/trace", p, nil)
}

// Provide announces a CID.
func (c Client) Provide(ctx context.Context, p Params) (Announcement, error) {
	return call[Announcement](ctx, c, http.MethodPut, "/v1/providers", p, nil)
}

// Unprovide stops announcing a CID.
func (c Client) Unprovide(ctx context.Context, p Params) (struct{}, error) {
	return call[struct{}](ctx, c, http.MethodDelete, "/v1/providers", p, nil)
}

// Providers finds those of a CID.
func (c Client) Providers(ctx context.Context, p Params) (Peers, error) {
	return call[Peers](ctx, c, http.MethodGet, "/v1/providers", p, nil)
}

// FindPeer finds a peer's addresses.
func (c Client) FindPeer(ctx context.Context, p Params) (Peer, error) {
	return call[Peer](ctx, c, http.MethodGet, "/v1/peer", p, nil)
}

// Closest finds the peers closest to a key.
func (c Client) Closest(ctx context.Context, p Params) (Peers, error) {
	return call[Peers](ctx, c, http.MethodGet, "/v1/closest", p, nil)
}
