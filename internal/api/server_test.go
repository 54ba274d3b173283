package api

import (
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	ma "github.com/multiformats/go-multiaddr"

	"github.com/ringkad/ringkad/node"
)

// serve starts a swarm of one, and its API.
func serve(t *testing.T) *Server {
	t.Helper()
	n, err := node.New(t.Context(), node.Config{DataDir: t.TempDir(), Listen: []ma.Multiaddr{ma.StringCast("/ip4/127.0.0.1/udp/0/quic-v1")}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = n.Close() })
	s, err := Serve(n, nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close() })
	return s
}

// ask sends "METHOD PATH" with the token, after spoil has had its way.
func ask(t *testing.T, s *Server, request, body string, spoil func(*http.Request)) (status int, reply string) {
	t.Helper()
	method, path, _ := strings.Cut(request, " ")
	r, _ := http.NewRequestWithContext(t.Context(), method, s.url+path, strings.NewReader(body))
	if r.Header.Set("Authorization", "Bearer "+s.token); spoil != nil {
		spoil(r)
	}
	response, err := http.DefaultClient.Do(r)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	return response.StatusCode, string(text)
}

func TestEveryRouteIsGuardedAndBounded(t *testing.T) {
	s, oversized := serve(t), strings.Repeat("v", node.MaxValue+1)
	for _, r := range s.routes() {
		for name, c := range map[string]struct {
			body   string
			spoil  func(*http.Request)
			status int
		}{
			"no token":          {"", func(r *http.Request) { r.Header.Del("Authorization") }, 401},
			"another token":     {"", func(r *http.Request) { r.Header.Set("Authorization", "Bearer "+strings.ToLower(s.token)) }, 401},
			"a foreign host":    {"", func(r *http.Request) { r.Host = "127.0.0.1.rebound.example:80" }, 403},
			"an origin":         {"", func(r *http.Request) { r.Header.Set("Origin", "null") }, 403},
			"a stray parameter": {"", func(r *http.Request) { r.URL.RawQuery = "topic=t&cid=" }, 400},
			"a large body":      {oversized, nil, 413},
			"a chunked one":     {oversized, func(r *http.Request) { r.ContentLength = -1 }, 413},
		} {
			if c.body != "" && r.pattern == "POST /v1/batch" {
				continue
			}
			if status, reply := ask(t, s, r.pattern, c.body, c.spoil); status != c.status {
				t.Errorf("%s with %s: got %d %.200s", r.pattern, name, status, reply)
			}
		}
	}
}

func TestAPortThatIsTakenIsAnError(t *testing.T) {
	s := serve(t)
	taken := netip.MustParseAddrPort(strings.TrimPrefix(s.url, "http://"))
	for _, option := range []Option{WithPort(taken.Port()), WithDelegatedRouting(taken)} {
		if _, err := Serve(s.node, nil, option); err == nil || !strings.Contains(err.Error(), taken.String()) {
			t.Error(err)
		}
	}
}

func TestMetricsAreEachServersOwn(t *testing.T) {
	busy, idle := serve(t), serve(t)
	ask(t, busy, "GET /v1/ready", "", nil)
	ask(t, busy, "PUT /v1/value?key=private", "v", nil)
	_, text := ask(t, busy, "GET /metrics", "", nil)
	for _, line := range []string{
		`ringkad_api_requests_total{route="PUT /v1/value",status="200"} 1`, `ringkad_state{state="alone"} 1`, `ringkad_state{state="cut off"} 0`,
		fmt.Sprint("ringkad_stored_bytes ", busy.Status().Stored), "# TYPE go_goroutines gauge",
	} {
		if !strings.Contains(text, line+"\n") || strings.Contains(text, "private") {
			t.Errorf("%s is missing, or the key is there:\n%s", line, text)
		}
	}
	if _, text := ask(t, idle, "GET /metrics", "", nil); strings.Contains(text, "/v1/value") || !strings.Contains(text, "ringkad_stored_bytes 0\n") {
		t.Error(text)
	}
}

func TestHTTPInterface(t *testing.T) {
	s := serve(t)
	for _, c := range []struct {
		request, body string
		spoil         func(*http.Request)
		status        int
		reply         string
	}{
		{"PUT /v1/value?key=%00%FF", "<b>\xff", nil, 200, `"copies":1`},
		{"GET /v1/value?key=%00%FF", "", nil, 200, "<b>\xff"},
		{"GET /v1/value?key=other", "", nil, 404, "not found"},
		{"PUT /v1/value?key=k", strings.Repeat("v", node.MaxValue+1), nil, 413, "64 KiB"},
		{"PUT /v1/value?key=k&tll=1s", "v", nil, 400, "tll"},
		{"PUT /v1/value?key=k&ttl=0s", "v", nil, 400, "time to live"},
		{"GET /v1/providers", "", nil, 400, "CID"},
		{"DELETE /v1/value?key=k&ttl=1s", "", nil, 400, "ttl"},
		{"GET /debug/pprof/", "", nil, 200, "heap"},
		{"GET /debug/pprof/goroutine?debug=1", "", nil, 200, "runWriter"},
		{"GET /v1/nothing", "", nil, 501, "no operation"},
		{"GET /v1/status", "", func(r *http.Request) { r.Header.Del("Authorization") }, 401, "token"},
		{"GET /v1/status", "", func(r *http.Request) { r.Host = "rebound.example:80" }, 403, "web pages"},
		{"GET /v1/status", "", func(r *http.Request) { r.Header.Set("Origin", "https://page.example") }, 403, "web pages"},
		{"GET /v1/value?key=k", "", nil, 404, "not found"},
	} {
		if status, reply := ask(t, s, c.request, c.body, c.spoil); status != c.status || !strings.Contains(reply, c.reply) {
			t.Errorf("%s: got %d %s", c.request, status, reply)
		}
	}
	for _, secret := range []string{tokenFile, node.IdentityFile} {
		if info, err := os.Stat(filepath.Join(s.dir, secret)); err != nil || runtime.GOOS != "windows" && info.Mode().Perm() != 0o600 {
			t.Errorf("%s: %v, %v", secret, info.Mode(), err)
		}
	}
}
