package delegated

import (
	"io"
	"log/slog"
	"net/http"
	"net/netip"
	"strings"
	"testing"

	"github.com/ipfs/go-cid"
	ma "github.com/multiformats/go-multiaddr"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/ringkad/ringkad/node"
)

func TestListenerIsOpenToPagesAndBounded(t *testing.T) {
	const content = "bafkreifjjcie6lypi6ny7amxnfftagclbuxndqonfipmb64f2km2devei4"
	n, err := node.New(t.Context(), node.Config{Listen: []ma.Multiaddr{ma.StringCast("/ip4/127.0.0.1/udp/0/quic-v1")}})
	if err != nil {
		t.Fatal(err)
	}
	defer n.Close()
	s, err := Serve(Config{netip.MustParseAddrPort("127.0.0.1:0"), n, prometheus.NewRegistry(), slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	if err := n.Provide(t.Context(), cid.MustParse(content), true); err != nil {
		t.Fatal(err)
	}
	ask := func(request, body string, header http.Header, status int) string {
		t.Helper()
		method, path, _ := strings.Cut(request, " ")
		r, _ := http.NewRequestWithContext(t.Context(), method, s.URL()+path, strings.NewReader(body))
		r.Header = header
		response, err := http.DefaultClient.Do(r)
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		reply, _ := io.ReadAll(response.Body)
		if response.StatusCode != status || response.Header.Get("Access-Control-Allow-Origin") != "*" {
			t.Errorf("%s: got %d %s", request, response.StatusCode, reply)
		}
		return string(reply)
	}
	const providers = "GET /routing/v1/providers/" + content
	if reply := ask(providers, "", http.Header{"Origin": {"https://page.example"}}, 200); !strings.Contains(reply, "/ip4/127.0.0.1/") {
		t.Error(reply)
	}
	if reply := ask(providers, "", http.Header{"X-Forwarded-For": {"192.0.2.1"}}, 200); strings.Contains(reply, "/ip4/") || !strings.Contains(reply, n.ID().String()) {
		t.Error("through a proxy:", reply)
	}
	ask("OPTIONS /routing/v1/ipns/x", "", nil, 204)
	ask("PUT /routing/v1/providers/", strings.Repeat(" ", 11<<10), nil, 413)
	ask("GET /v1/status", "", nil, 404)
	for range maxRequests {
		s.requests <- struct{}{}
	}
	ask(providers, "", nil, 429)
}
