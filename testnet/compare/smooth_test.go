//go:build speed

package compare

import (
	"fmt"
	"slices"
	"testing"

	"github.com/chromedp/chromedp"
)

// frames resolves to the milliseconds between frames over 20 s, while the page replays an
// election or a lookup each second.
const frames = `new Promise((resolve) => {
	const gaps = [], buttons = ["#rings button", "[name=trace]"];
	const busy = setInterval(() => document.querySelector(buttons.reverse()[0]).click(), 1000);
	const frame = (first, last) => requestAnimationFrame((now) => {
		if (last) gaps.push(now - last);
		if (now - (first ?? now) < 20000) frame(first ?? now, now);
		else resolve(gaps, clearInterval(busy));
	});
	frame();
})`

// TestSmooth is a benchmark, in real time. The browser draws without a GPU, on the
// cores that also run the 200 peers.
func TestSmooth(t *testing.T) {
	p := openDashboard(t, faultyTestnet(t, 200), "testnet", "ui", "--dir", "net")
	p.until("all('.peer').length === 200 && !all('.leaderless').length")
	p.enter("key", "greeting")
	p.click("[name=put]")
	gaps, err := chromedp.Run(p.tab, chromedp.Evaluate[[]float64](frames, chromedp.EvalAwaitPromise))
	must(t, err)
	p.picture("many")
	slices.Sort(gaps)
	fmt.Printf("%.0f frames a second; between two, median %.0f ms, 95th percentile %.0f, worst %.0f\n",
		float64(len(gaps))/20, gaps[len(gaps)/2], gaps[len(gaps)*95/100], gaps[len(gaps)-1])
	if gaps[len(gaps)*95/100] > 50 {
		t.Fail()
	}
}
