package delegated

import (
	"bufio"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
)

func TestConnectionsPast512WaitForAPlace(t *testing.T) {
	s, err := Serve(Config{Listen: netip.MustParseAddrPort("127.0.0.1:0"), Metrics: prometheus.NewRegistry(), Log: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	dial := func() net.Conn {
		conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", strings.TrimPrefix(s.URL(), "http://"))
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = conn.Close() })
		return conn
	}
	ask := func(conn net.Conn) error {
		if _, err := io.WriteString(conn, "OPTIONS /routing/v1 HTTP/1.1\r\nHost: peer\r\n\r\n"); err != nil {
			return err
		}
		response, err := http.ReadResponse(bufio.NewReader(conn), nil)
		if err != nil {
			return err
		}
		return response.Body.Close()
	}
	conns := make([]net.Conn, 512)
	for i := range conns {
		conns[i] = dial()
		if err := ask(conns[i]); err != nil {
			t.Fatalf("connection %d: %v", i+1, err)
		}
	}
	extra, answered := dial(), make(chan error, 1)
	go func() { answered <- ask(extra) }()
	// This shows that all are open at once, and gives the server ample time for one more.
	for i, conn := range conns {
		if err := ask(conn); err != nil {
			t.Fatalf("connection %d, again: %v", i+1, err)
		}
	}
	if len(answered) > 0 {
		t.Fatal("connection 513 did not wait:", <-answered)
	}
	_ = conns[0].Close()
	if err := <-answered; err != nil {
		t.Fatal(err)
	}
}
