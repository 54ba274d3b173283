package compare

import (
	"bufio"
	"fmt"
	"log/slog"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ipfs/boxo/ipns"
	"github.com/ipfs/boxo/path"
	"github.com/ipfs/boxo/routing/http/client"
	"github.com/ipfs/boxo/routing/http/contentrouter"
	"github.com/ipfs/boxo/routing/http/types/iter"
	"github.com/ipfs/go-cid"
	"github.com/libp2p/go-libp2p/core/crypto"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/ringkad/ringkad/internal/delegated"
	"github.com/ringkad/ringkad/node"
	"github.com/ringkad/ringkad/node/name"
	"github.com/ringkad/ringkad/testnet"
)

const namedCID = "bafkreifjjcie6lypi6ny7amxnfftagclbuxndqonfipmb64f2km2devei4"

// namer publishes and resolves paths under namedCID.
type namer struct {
	t *testing.T
	*name.Service
}

func startNamer(t *testing.T, n *node.Node) namer {
	t.Helper()
	names := name.New(n, name.Config{})
	t.Cleanup(names.Close)
	return namer{t, names}
}

func namedPath(file string) path.Path {
	p, _ := path.NewPathFromSegments("ipfs", namedCID, file)
	return p
}

func (n namer) publish(file string, key crypto.PrivKey) ipns.Name {
	n.t.Helper()
	r, err := n.Publish(n.t.Context(), namedPath(file), name.Options{Key: key})
	must(n.t, err)
	return r.Name
}

func (n namer) expect(of ipns.Name, file string) {
	n.t.Helper()
	if r, err := n.Resolve(n.t.Context(), of); err != nil || r.Value.String() != namedPath(file).String() {
		n.t.Fatalf("we resolve %v, %v; want %s", r, err, file)
	}
}

func (k kubo) publishName(file string, flags ...string) ipns.Name {
	k.t.Helper()
	published, err := ipns.NameFromString(k.run("", append([]string{"name", "publish", "-Q", "--resolve=false", namedPath(file).String()}, flags...)...))
	must(k.t, err)
	return published
}

func (k kubo) expectName(of ipns.Name, file string) {
	k.t.Helper()
	if got := k.run("", "name", "resolve", "--nocache", of.String()); got != namedPath(file).String() {
		k.t.Fatalf("Kubo resolves %q; want %s", got, file)
	}
}

func serveRouting(t *testing.T, n *node.Node) string {
	t.Helper()
	server, err := delegated.Serve(delegated.Config{
		Listen: netip.MustParseAddrPort("127.0.0.1:0"), Node: n, Metrics: prometheus.NewRegistry(), Log: slog.New(slog.DiscardHandler),
	})
	must(t, err)
	t.Cleanup(func() { _ = server.Close() })
	return server.URL()
}

// delegating starts a daemon like k that has no DHT, and asks only url.
func (k kubo) delegating(url string) kubo {
	k.t.Helper()
	d := kubo{k.t, k.t.TempDir()}
	d.run("", "init", filepath.Join(k.repo, "config"))
	var methods []string
	for _, method := range []string{"find-peers", "find-providers", "get-ipns", "put-ipns", "provide"} {
		methods = append(methods, fmt.Sprintf(`%q:{"RouterName":"ringkad"}`, method))
	}
	d.run("", "config", "--json", "Routing", fmt.Sprintf(
		`{"Type":"custom","Routers":{"ringkad":{"Type":"http","Parameters":{"Endpoint":%q}}},"Methods":{%s}}`, url, strings.Join(methods, ",")))
	daemon := d.command(k.t.Context(), "daemon", "--migrate=false")
	out, err := daemon.StdoutPipe()
	must(k.t, err)
	must(k.t, daemon.Start())
	k.t.Cleanup(func() { _ = daemon.Wait() }) // the test's context has killed it
	for lines := bufio.NewScanner(out); lines.Text() != "Daemon is ready"; {
		if !lines.Scan() {
			k.t.Fatal("Kubo exited")
		}
	}
	return d
}

func TestKuboAndRingkadResolveEachOthersNames(t *testing.T) {
	k := startKubo(t, t.TempDir())
	swarm, _ := k.join(4)
	one, other := startNamer(t, swarm.Node(1)), startNamer(t, swarm.Node(2))

	k.expectName(one.publish("first", nil), "first")
	k.expectName(one.publish("second", nil), "second")

	// A key moves from Kubo to us. Its public half does not fit in its name.
	file := filepath.Join(t.TempDir(), "moved.key")
	k.run("", "key", "gen", "--type=rsa", "--size=2048", "moved")
	k.run("", "key", "export", "moved", "-o", file)
	moved, err := node.ReadKey(file)
	must(t, err)
	other.expect(k.publishName("there", "--key=moved"), "there")
	k.expectName(one.publish("here", moved), "here")

	theirs := k.publishName("theirs")
	k.run("", "shutdown") // only our servers can answer now
	other.expect(theirs, "theirs")

	// The same, and providers and peers, over HTTP alone.
	d := k.delegating(serveRouting(t, swarm.Node(0)))
	d.expectName(other.publish("by HTTP", nil), "by HTTP")
	d.run("", "key", "gen", "fresh")
	one.expect(d.publishName("from HTTP", "--key=fresh"), "from HTTP")
	must(t, swarm.Node(3).Provide(t.Context(), cid.MustParse(namedCID), true))
	if got := d.run("", "routing", "findprovs", "-n", "1", namedCID); got != swarm.Node(3).ID().String() {
		t.Fatalf("Kubo found the provider %q", got)
	}
	if got, want := d.run("", "routing", "findpeer", swarm.Node(2).ID().String()), swarm.Node(2).AddrInfo().Addrs[0].String(); got != want {
		t.Fatalf("Kubo found %q, want %q", got, want)
	}
}

func TestBoxosRoutingClient(t *testing.T) {
	ctx := t.Context()
	swarm, err := testnet.Start(ctx, testnet.Config{Peers: 4})
	must(t, err)
	t.Cleanup(func() { _ = swarm.Close() })
	c, err := client.New(serveRouting(t, swarm.Node(0)))
	must(t, err)
	router, content := contentrouter.NewContentRoutingClient(c), cid.MustParse(namedCID)

	none, err := c.FindProviders(ctx, content)
	if must(t, err); none.Next() {
		t.Fatal("found", none.Val())
	}
	want := []peer.ID{swarm.Node(1).ID(), swarm.Node(2).ID()}
	must(t, swarm.Node(1).Provide(ctx, content, true))
	must(t, swarm.Node(2).Provide(ctx, content, true))
	for info := range router.FindProvidersAsync(ctx, content, 0) {
		want = slices.DeleteFunc(want, func(id peer.ID) bool { return id == info.ID && len(info.Addrs) > 0 })
	}
	if len(want) > 0 {
		t.Fatal("not found:", want)
	}
	if info, err := router.FindPeer(ctx, swarm.Node(3).ID()); err != nil || !info.Addrs[0].Equal(swarm.Node(3).AddrInfo().Addrs[0]) {
		t.Fatal(info, err)
	}
	closest, err := c.GetClosestPeers(ctx, peer.ToCid(swarm.Node(2).ID()))
	must(t, err)
	if found, err := iter.ReadAllResults(closest); err != nil || len(found) != 3 || *found[0].ID != swarm.Node(2).ID() {
		t.Fatal(found, err)
	}

	key, _, _ := crypto.GenerateEd25519Key(nil)
	id, _ := peer.IDFromPrivateKey(key)
	record, _ := ipns.NewRecord(key, namedPath("put"), 1, time.Now().Add(time.Hour), time.Minute)
	if _, err := c.GetIPNS(ctx, ipns.NameFromPeer(id)); err == nil {
		t.Fatal("found a name that nobody has published")
	}
	must(t, c.PutIPNS(ctx, ipns.NameFromPeer(id), record))
	names := startNamer(t, swarm.Node(3))
	names.expect(ipns.NameFromPeer(id), "put")
	record, err = c.GetIPNS(ctx, names.publish("got", key))
	must(t, err)
	if value, _ := record.Value(); value.String() != namedPath("got").String() {
		t.Fatal(value)
	}
}
