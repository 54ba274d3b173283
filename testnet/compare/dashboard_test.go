package compare

import (
	"bufio"
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/ringkad/ringkad/internal/api"
	"github.com/ringkad/ringkad/testnet"
)

//nolint:gochecknoglobals // flags are global
var screenshots = flag.String("screenshots", "", "a folder for pictures of the dashboard")

func faultyTestnet(t *testing.T, peers int) testnet.Processes {
	t.Helper()
	net := testnet.Processes{Dir: filepath.Join(t.TempDir(), "net"), Binary: buildPeer(t), Faulty: true}
	t.Cleanup(func() { must(t, net.Down(context.Background())) })
	must(t, net.Up(t.Context(), peers))
	return net
}

// page is a dashboard in Chromium, which must be on PATH.
type page struct {
	t   *testing.T
	tab context.Context
}

// openDashboard runs the peer command with the given arguments, and opens what it prints.
// The test fails if the page throws, or breaks its own content policy.
func openDashboard(t *testing.T, net testnet.Processes, args ...string) page {
	t.Helper()
	browser, err := exec.LookPath("chromium")
	must(t, err)
	running, stop := context.WithCancel(context.Background()) // it must outlive the page
	command := exec.CommandContext(running, net.Binary, args...)
	command.Dir = filepath.Dir(net.Dir)
	out, err := command.StdoutPipe()
	must(t, err)
	must(t, command.Start())
	t.Cleanup(func() {
		stop()
		_ = command.Wait()
	})
	url, err := bufio.NewReader(out).ReadString('\n')
	must(t, err)

	allocator, closeBrowser := chromedp.NewExecAllocator(context.Background(), append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(browser), chromedp.DisableGPU, chromedp.Flag("no-sandbox", os.Geteuid() == 0), chromedp.WSURLReadTimeout(2*time.Minute),
		chromedp.Flag("disable-component-update", true), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
	)...)
	tab, closeTab := chromedp.NewContext(allocator)
	console, read := chromedp.Console(tab), make(chan struct{})
	go func() {
		defer close(read)
		for m, err := range console {
			if err != nil {
				return
			} else if !strings.Contains(m.Text, "the server responded with a status") { // the page shows those
				t.Errorf("the page complains: %s", m.Text)
			}
		}
	}()
	t.Cleanup(func() {
		closeTab()
		closeBrowser()
		<-read
	})
	p := page{t, tab}
	p.do(chromedp.EmulateViewport(1360, 900), chromedp.Navigate(strings.TrimSpace(url)))
	return p
}

func (p page) do(steps ...chromedp.Action[chromedp.Void]) {
	p.t.Helper()
	must(p.t, chromedp.Do(p.tab, steps...))
}

// until waits for a condition in JavaScript, which may use all(selector) and text(id).
func (p page) until(format string, args ...any) {
	p.t.Helper()
	condition := fmt.Sprintf(format, args...)
	if _, err := chromedp.Run(p.tab, chromedp.Poll[bool](
		"((all, text) => Boolean("+condition+"))((s) => document.querySelectorAll(s), (id) => document.getElementById(id).textContent)",
		chromedp.WithPollingInterval(100*time.Millisecond), chromedp.WithPollingTimeout(3*time.Minute),
	)); err != nil {
		shown, _ := chromedp.Run(p.tab, chromedp.Evaluate[string]("document.body.innerText"))
		p.t.Fatalf("waiting for %s: %v\n%s", condition, err, shown)
	}
}

func (p page) enter(id, text string) {
	p.t.Helper()
	p.until("(all('#%s')[0].value = '', true)", id)
	p.do(chromedp.SendKeys(chromedp.CSS("#"+id), text))
}

func (p page) click(selector string) {
	p.t.Helper()
	p.do(chromedp.Click(chromedp.CSS(selector)))
}

func (p page) picture(name string) {
	p.t.Helper()
	if *screenshots != "" {
		p.until("document.getAnimations().every((a) => a.playState !== 'running')")
		png, err := chromedp.Run(p.tab, chromedp.CaptureScreenshot())
		must(p.t, err)
		must(p.t, os.WriteFile(filepath.Join(*screenshots, name+".png"), png, 0o600))
	}
}

func TestDashboardShowsAndControlsATestnet(t *testing.T) {
	net := faultyTestnet(t, 24)
	p := openDashboard(t, net, "testnet", "ui", "--dir", "net")
	p.until("all('.peer').length === 24 && all('.peer.coordinator').length === all('.arc').length && !all('.leaderless').length && !location.hash")

	const markup = `<img src=x onerror="document.title='taken'"><b>`
	p.enter("key", markup)
	p.click("[name=put]")
	p.until("text('copies').includes(%q) && text('caption').startsWith('<img')", markup+"” has")
	p.until("all('#marks circle').length >= 8 && all('#visits tr').length >= 8 && all('#flights path').length === all('#visits tr').length")
	p.until("!all('img, b').length && document.title === 'ringkad'")

	trace, err := api.Client{Dir: net.DataDir(0)}.Trace(t.Context(), api.Params{Key: markup})
	must(t, err)
	peers := net.Status(t.Context())
	holder := slices.IndexFunc(peers, func(p testnet.Process) bool { return p.ID == trace.Holders[0] })
	p.do(chromedp.Focus(chromedp.CSS(fmt.Sprintf("[data-peer='%d']", holder))), chromedp.KeyEvent("\r"))
	p.until("text('detail').startsWith('Peer %d is') && all('#strangers line').length > 8", holder)
	p.click("[name=kill]")
	p.until("text('summary').includes('23 peers running, 1 stopped') && all('.peer.stopped')[0].dataset.peer === '%d'", holder)
	p.until("all('#marks circle').length >= 8 && !text('copies').split(' on ')[1].split(/[,. ]+/).includes('%d')", holder)
	if slices.Contains(net.Live(), holder) {
		t.Fatal("the peer was not killed")
	}
	p.click("[name=add]")
	p.until("text('message') === 'Added 24.' && all('.peer').length === 25")

	// A ring that has only grown may have held its last election with one member.
	p.until("!all('.leaderless').length && (all('#chosen')[0].value = all('#rings td')[2].textContent) !== 'none'")
	p.click("[name=kill]")
	p.until("all('.peer.stopped').length === 2 && !all('.leaderless').length && all('.peer.coordinator').length === all('.arc').length")
	p.click("#rings button")
	p.until("all('#tokens tr').length > 1 && all('#tokens .winner').length === 1 && all('#flights .winner').length > 1")
	p.picture("election")
	p.enter("key", "greeting")
	p.enter("value", "hello")
	p.click("[name=put]")
	p.until("text('caption') === 'greeting' && all('#plot polyline').length === 3")
	p.picture("dashboard")

	apart := strconv.Itoa(net.Live()[0])
	p.enter("chosen", apart)
	p.click("[name=partition]")
	p.until("text('faults').startsWith('partition: %s') && all('.peer.troubled[data-peer=\"%s\"]').length", apart, apart)
	p.picture("partition")
	p.click("[name=heal]")
	p.until("!text('faults') && !all('.peer.troubled').length")
	p.enter("chosen", "99")
	p.click("[name=kill]")
	p.until("text('message').includes('no peer 99')")

	one := openDashboard(t, net, "ui", "--data", net.DataDir(net.Live()[1]))
	one.until("all('.peer').length === 1 && all('#strangers line').length > 8 && !all('#controls')[0].checkVisibility()")
	one.enter("key", "greeting")
	one.click("[name=trace]")
	one.until("all('#marks circle').length >= 8 && all('#plot polyline').length === 2")
	one.picture("one")
}
