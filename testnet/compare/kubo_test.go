package compare

import (
	"bufio"
	"context"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/ipfs/go-cid"
	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/ringkad/ringkad/node"
	"github.com/ringkad/ringkad/testnet"
)

// kubo is a daemon that listens on loopback and calls nobody.
type kubo struct {
	t    *testing.T
	repo string
}

func (k kubo) command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "ipfs", args...)
	cmd.Env = append(os.Environ(), "IPFS_PATH="+k.repo, "IPFS_TELEMETRY=off")
	return cmd
}

func (k kubo) run(stdin string, args ...string) string {
	k.t.Helper()
	ctx, cancel := context.WithTimeout(k.t.Context(), 5*time.Minute)
	defer cancel()
	cmd := k.command(ctx, args...)
	cmd.Stdin = strings.NewReader(stdin)
	out, err := cmd.CombinedOutput()
	if err != nil {
		k.t.Fatalf("ipfs %v (Kubo must be on PATH): %v\n%s", args, err, out)
	}
	return strings.TrimSpace(string(out))
}

// startKubo may take files in place from the parent of repo.
func startKubo(t *testing.T, repo string) kubo {
	t.Helper()
	k := kubo{t, repo}
	// The test profile removes the bootstrap list, mDNS, UPnP and every remote service.
	k.run("", "init", "--profile", "test,unixfs-v1-2025")
	for name, value := range map[string]string{
		"Addresses.Swarm": `["/ip4/127.0.0.1/udp/0/quic-v1"]`, "Addresses.Gateway": "[]", "Routing.Type": `"dht"`,
		"Swarm.Transports.Network":  `{"QUIC":true,"TCP":false,"Websocket":false,"WebTransport":false,"WebRTCDirect":false,"Relay":false}`,
		"Swarm.RelayClient.Enabled": "false", "Swarm.RelayService.Enabled": "false", "Swarm.EnableHolePunching": "false",
		"AutoNAT.ServiceMode": `"disabled"`, "HTTPRetrieval.Enabled": "false", "Experimental.FilestoreEnabled": "true",
		"Plugins.Plugins": `{"telemetry":{"Config":{"Mode":"off"}}}`,
	} {
		k.run("", "config", "--json", name, value)
	}
	daemon := k.command(t.Context(), "daemon", "--migrate=false")
	out, err := daemon.StdoutPipe()
	if err == nil {
		err = daemon.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = daemon.Wait() }) // the test's context has killed it
	for lines := bufio.NewScanner(out); lines.Scan(); {
		if lines.Text() == "Daemon is ready" {
			return k
		}
	}
	t.Fatal("Kubo exited")
	return k
}

// join starts ringkad servers in the daemon's swarm.
func (k kubo) join(peers int) (*testnet.Swarm, *peer.AddrInfo) {
	daemon, err := peer.AddrInfoFromString(k.run("", "id", "-f", "<addrs>"))
	must(k.t, err)
	swarm, err := testnet.Start(k.t.Context(), testnet.Config{Peers: peers, Adjust: func(_ int, c *node.Config) {
		c.Swarm, c.Bootstrap = "ipfs/lan", []peer.AddrInfo{*daemon}
	}})
	must(k.t, err)
	k.t.Cleanup(func() { _ = swarm.Close() })
	return swarm, daemon
}

func TestKuboAndRingkadFindEachOthersProviders(t *testing.T) {
	k, ctx := startKubo(t, t.TempDir()), t.Context()
	swarm, daemon := k.join(6)

	// Not announced, so that Kubo has to ask our server.
	ours := cid.MustParse("bafkreifjjcie6lypi6ny7amxnfftagclbuxndqonfipmb64f2km2devei4")
	if err := swarm.Node(2).Provide(ctx, ours, false); err != nil {
		t.Fatal(err)
	}
	if got := k.run("", "routing", "findprovs", "-n", "1", ours.String()); got != swarm.Node(2).ID().String() {
		t.Fatalf("from our server, Kubo found %q", got)
	}
	announced := cid.MustParse("bafkreihdwdcefgh4dqkjv67uzcmw7ojee6xedzdetojuzjevtenxquvyku")
	if copies, err := swarm.Node(3).Announce(ctx, announced); err != nil || copies != 6 {
		t.Fatalf("%d servers confirmed, %v; want our five others and Kubo", copies, err)
	}
	if got := k.run("", "routing", "findprovs", "-n", "1", announced.String()); got != swarm.Node(3).ID().String() {
		t.Fatalf("after our announcement, Kubo found %q", got)
	}

	theirs := cid.MustParse(k.run("from Kubo", "add", "-Q"))
	k.run("", "routing", "provide", theirs.String())
	k.run("", "shutdown") // only our servers can answer now
	if got := <-swarm.Node(4).FindProvidersAsync(ctx, theirs, 1); got.ID != daemon.ID {
		t.Fatalf("we found %v", got)
	}
}
