package api

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"strconv"
)

// follow sends a request that may take any time, and shows its progress.
func follow[T any](ctx context.Context, c Client, method, path string, p Params, progress func(Progress)) (result T, err error) {
	p.Progress = true
	err = c.do(ctx, method, path, p, noBody, func(response *http.Response) error {
		for lines := json.NewDecoder(response.Body); ; {
			e := event[T]{}
			switch err := lines.Decode(&e); {
			case err != nil:
				return c.brokeOff(ctx)
			case e.Failure != nil:
				return e.err()
			case e.Result != nil:
				result = *e.Result
				return nil
			case e.Progress != nil && progress != nil:
				progress(*e.Progress)
			}
		}
	})
	return result, err
}

func (c Client) brokeOff(ctx context.Context) error {
	return cmp.Or(ctx.Err(), fmt.Errorf("the peer on %s stopped before it was done", c.Dir))
}

// Share shares a path, and names it if there is a key.
func (c Client) Share(ctx context.Context, p Params, progress func(Progress)) (Share, error) {
	return follow[Share](ctx, c, http.MethodPut, "/v1/shares", p, progress)
}

// Shares lists them.
func (c Client) Shares(ctx context.Context) (Shares, error) {
	return follow[Shares](ctx, c, http.MethodGet, "/v1/shares", Params{}, nil)
}

// Unshare returns the shares that it ended.
func (c Client) Unshare(ctx context.Context, p Params) (Shares, error) {
	return follow[Shares](ctx, c, http.MethodDelete, "/v1/shares", p, nil)
}

// Fetch has the peer put content at a path.
func (c Client) Fetch(ctx context.Context, p Params, progress func(Progress)) (Fetched, error) {
	return follow[Fetched](ctx, c, http.MethodPost, "/v1/fetch", p, progress)
}

// Listing returns the entries of a folder.
func (c Client) Listing(ctx context.Context, p Params) (Listing, error) {
	return follow[Listing](ctx, c, http.MethodGet, "/v1/listing", p, nil)
}

// Content copies a file to the writer that open returns for its size.
func (c Client) Content(ctx context.Context, p Params, open func(size int64) io.Writer) error {
	return c.do(ctx, http.MethodGet, "/v1/content", p, noBody, func(response *http.Response) error {
		size, _ := strconv.ParseInt(response.Header.Get(sizeHeader), 10, 64) // a wrong one shows below
		copied, err := io.CopyBuffer(struct{ io.Writer }{open(size)}, response.Body, make([]byte, 1<<20))
		if cause, quoted := strconv.Unquote(response.Trailer.Get(errorTrailer)); quoted == nil {
			return errors.New(cause)
		}
		if _, writing := errors.AsType[*fs.PathError](err); writing || err == nil && copied == size {
			return err
		}
		return c.brokeOff(ctx)
	})
}
