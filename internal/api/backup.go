package api

import (
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/ringkad/ringkad/storage"
)

// backup breaks the connection if it fails, so that no client takes a part for the whole.
func (s *Server) backup(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "application/octet-stream")
	body := &impatientWriter{ResponseWriter: w}
	if err := s.node.Backup(body); err != nil && !body.begun {
		WriteError(w, err)
	} else if err != nil {
		s.log.Warn("a backup broke off", "error", err)
		panic(http.ErrAbortHandler)
	}
	_ = http.NewResponseController(w).SetWriteDeadline(time.Time{}) // the connection may be used again
}

// impatientWriter gives up on a client that stops reading, whose snapshot would
// keep the store from freeing space.
type impatientWriter struct {
	http.ResponseWriter
	begun bool
}

func (w *impatientWriter) Write(b []byte) (int, error) {
	w.begun = true
	if err := http.NewResponseController(w.ResponseWriter).SetWriteDeadline(time.Now().Add(requestTimeout)); err != nil {
		return 0, err
	}
	return w.ResponseWriter.Write(b)
}

// Backup copies a backup to w, and returns nil only if it has checked all of it.
func (c Client) Backup(ctx context.Context, w io.Writer) error {
	return c.do(ctx, http.MethodGet, "/v1/backup", Params{}, noBody, func(response *http.Response) error {
		err := storage.CheckBackup(io.TeeReader(response.Body, w))
		if errors.Is(err, storage.ErrBadBackup) {
			return c.brokeOff(ctx)
		}
		return err
	})
}
