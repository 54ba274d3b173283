package api

import (
	"crypto/subtle"
	"net"
	"net/http"
)

// Local keeps out web pages in this machine's browsers, but for one that next serves
// itself if ownPage is set.
func Local(ownPage bool, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Content-Type-Options", "nosniff")
		host, _, _ := net.SplitHostPort(r.Host)
		origin := r.Header.Get("Origin")
		if host != "127.0.0.1" && host != "localhost" || origin != "" && (!ownPage || origin != "http://"+r.Host) {
			WriteError(w, &Error{Status: http.StatusForbidden, Message: "this is for programs on this machine, not for other web pages"})
			return
		}
		next.ServeHTTP(w, r)
	})
}

// Authorized keeps out the machine's other users. Whence says where the token is.
func Authorized(token, whence string, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+token)) != 1 {
			WriteError(w, &Error{Status: http.StatusUnauthorized, Message: `send "Authorization: Bearer TOKEN", with the token ` + whence})
			return
		}
		next.ServeHTTP(w, r)
	})
}
