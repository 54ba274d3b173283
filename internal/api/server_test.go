package api

import (
	"io"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	ma "github.com/multiformats/go-multiaddr"

	"github.com/ringkad/ringkad/node"
)

func TestHTTPInterface(t *testing.T) {
	dir := t.TempDir()
	n, err := node.New(t.Context(), node.Config{DataDir: dir, Listen: []ma.Multiaddr{ma.StringCast("/ip4/127.0.0.1/udp/0/quic-v1")}})
	if err != nil {
		t.Fatal(err)
	}
	defer n.Close()
	s, err := Serve(n, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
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
		{"GET /v1/nothing", "", nil, 501, "no operation"},
		{"GET /v1/status", "", func(r *http.Request) { r.Header.Del("Authorization") }, 401, "token"},
		{"GET /v1/status", "", func(r *http.Request) { r.Host = "rebound.example:80" }, 403, "web pages"},
		{"GET /v1/status", "", func(r *http.Request) { r.Header.Set("Origin", "https://page.example") }, 403, "web pages"},
		{"GET /v1/value?key=k", "", nil, 404, "not found"},
	} {
		method, path, _ := strings.Cut(c.request, " ")
		r, _ := http.NewRequestWithContext(t.Context(), method, s.url+path, strings.NewReader(c.body))
		if r.Header.Set("Authorization", "Bearer "+s.token); c.spoil != nil {
			c.spoil(r)
		}
		response, err := http.DefaultClient.Do(r)
		if err != nil {
			t.Fatal(err)
		}
		reply, _ := io.ReadAll(response.Body)
		if _ = response.Body.Close(); response.StatusCode != c.status || !strings.Contains(string(reply), c.reply) {
			t.Errorf("%s: got %d %s", c.request, response.StatusCode, reply)
		}
	}
	for _, secret := range []string{tokenFile, node.IdentityFile} {
		if info, err := os.Stat(filepath.Join(dir, secret)); err != nil || runtime.GOOS != "windows" && info.Mode().Perm() != 0o600 {
			t.Errorf("%s: %v, %v", secret, info.Mode(), err)
		}
	}
}
