package dashboard

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/ringkad/ringkad/testnet"
)

func TestOnlyItsOwnPageWithTheTokenGetsData(t *testing.T) {
	whole := (&dashboard{Config: Config{Testnet: &testnet.Processes{Dir: t.TempDir()}}}).handler("secret")
	single := (&dashboard{Config: Config{Dir: t.TempDir()}, connections: &http.Transport{}}).handler("secret")
	const own = "127.0.0.1:7"
	for _, c := range []struct {
		to                           http.Handler
		request, host, origin, token string
		want                         int
	}{
		{whole, "GET /", own, "", "", http.StatusOK},
		{whole, "GET /", "rebound.example:7", "", "", http.StatusForbidden},
		{whole, "GET /data/swarm", own, "", "secret", http.StatusOK},
		{whole, "GET /data/swarm", own, "", "", http.StatusUnauthorized},
		{whole, "GET /data/swarm", own, "", "guess", http.StatusUnauthorized},
		{whole, "GET /data/trace?peer=../0&key=k", own, "", "secret", http.StatusBadRequest},
		{whole, "POST /data/heal", own, "http://" + own, "secret", http.StatusOK},
		{whole, "POST /data/heal", own, "http://127.0.0.1:8", "secret", http.StatusForbidden},
		{whole, "POST /data/heal", own, "null", "secret", http.StatusForbidden},
		{whole, "GET /data/heal", own, "", "secret", http.StatusMethodNotAllowed},
		{whole, "POST /data/add?n=51", own, "", "secret", http.StatusBadRequest},
		{whole, "POST /data/add?n=50", own, "", "secret", http.StatusServiceUnavailable}, // none runs to join through
		{single, "GET /data/swarm", own, "", "secret", http.StatusOK},
		{single, "POST /data/kill?peers=0", own, "", "secret", http.StatusNotFound},
		{single, "POST /data/put?peer=0&key=k", own, "", "secret", http.StatusNotFound},
	} {
		method, path, _ := strings.Cut(c.request, " ")
		request, reply := httptest.NewRequestWithContext(t.Context(), method, "http://"+c.host+path, nil), httptest.NewRecorder()
		request.Header.Set("Origin", c.origin)
		request.Header.Set("Authorization", "Bearer "+c.token)
		if c.to.ServeHTTP(reply, request); reply.Code != c.want {
			t.Errorf("%s at %s from %q with %q: got %d, want %d", c.request, c.host, c.origin, c.token, reply.Code, c.want)
		} else if reply.Code == http.StatusOK && reply.Header().Get("Content-Security-Policy") != policy {
			t.Errorf("%s has no content policy", c.request)
		}
	}
}
