package api

import (
	"cmp"
	"log/slog"
	"net/http"
	"net/http/pprof"
	"time"
)

// observe counts and logs each request by its route. Paths, parameters and headers
// hold users' data and secrets, and stay out of both.
func (s *Server) observe(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		start, reply := time.Now(), &statusWriter{w, http.StatusOK}
		defer func() {
			route, took := cmp.Or(r.Pattern, "refused"), time.Since(start)
			s.metrics.count(route, reply.status, took)
			s.log.LogAttrs(r.Context(), slog.LevelDebug, "request", slog.String("route", route), slog.Int("status", reply.status), slog.Duration("took", took))
		}()
		next.ServeHTTP(reply, r)
	})
}

type statusWriter struct {
	http.ResponseWriter
	status int
}

func (w *statusWriter) WriteHeader(status int) {
	w.status = status
	w.ResponseWriter.WriteHeader(status)
}

// Unwrap is for http.ResponseController.
func (w *statusWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func profile(w http.ResponseWriter, r *http.Request) {
	switch r.PathValue("profile") {
	case "profile":
		pprof.Profile(w, r)
	case "trace":
		pprof.Trace(w, r)
	case "cmdline":
		pprof.Cmdline(w, r)
	case "symbol":
		pprof.Symbol(w, r)
	default:
		pprof.Index(w, r)
	}
}
