package scenario_test

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/ringkad/ringkad/testnet"
	"github.com/ringkad/ringkad/testnet/history"
	"github.com/ringkad/ringkad/testnet/scenario"
)

const clean = `# Everything once.
peers: 12
duration: 1m30s
workload:
  - key: schlüssel
    rate: 20/s
    put: 25%
    get: 75%
    size: 1KiB
faults:
  - {at: 40s, kill: 12-13}
  - {at: 10s, add: 2}
  - {at: 20s, partition: ["0-2,5", 7]}
  - {at: 30s, churn: {every: 5s, replace: true}}
  - at: 50s
    heal: true
expect:
  get-p99: 1s
  diverged: any
  flat: {memory: 10%}
`

func TestFileIsReadAsWritten(t *testing.T) {
	want := &scenario.Scenario{
		Name: "f", Peers: 12, Duration: 90 * time.Second, Settle: 30 * time.Second,
		Workload: []scenario.Load{{Until: 90 * time.Second, Rate: 20, Key: "schlüssel", Keys: 100, Put: 0.25, Get: 0.75, Size: 1024}},
		Faults: []scenario.Fault{
			{At: 10 * time.Second, Action: scenario.Add, Count: 2},
			{At: 20 * time.Second, Action: scenario.Partition, Sides: []testnet.Peers{{0, 1, 2, 5}, {7}}},
			{At: 30 * time.Second, Action: scenario.Churn, Churn: testnet.Churn{Every: 5 * time.Second, Down: testnet.DefaultDown, For: time.Minute, Replace: true}},
			{At: 40 * time.Second, Action: scenario.Kill, Peers: testnet.Peers{12, 13}},
			{At: 50 * time.Second, Action: scenario.Heal},
		},
		Expect: scenario.Expectations{
			Most: map[history.Kind]int{history.Lost: 0, history.Phantom: 0, history.Stale: 0, history.Regressed: 0, history.Expired: 0, history.Overclaimed: 0},
			P99:  map[history.Verb]time.Duration{history.Get: time.Second}, Rings: true, Flat: map[scenario.Resource]float64{scenario.Memory: 0.1},
		},
	}
	crlf := strings.ReplaceAll(clean, "\n", "\r\n")
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
	with := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(clean) }
	for name, file := range map[string]string{
		"clean": clean, "UTF-8 mark": "\ufeff" + clean, "CRLF": crlf, "UTF-16": wide, "loose spaces": with("\n", "  \n\n", ": ", " :   "),
		"other names":  with("peers", "Peers", "get-p99", "GET_P99", "any", "Any"),
		"other values": with("1m30s", "1m 30S", "20/s", "20", "25%", "25 %", "1KiB", "1024", "replace: true", "replace: Yes", "heal: true", "heal:"),
		"other lists":  with("12-13", "[13, 12]", `"0-2,5"`, "[0 – 2, 5]", "  - key", "    key"),
	} {
		if got := read(t, file); !reflect.DeepEqual(got, want) {
			t.Errorf("%s: %+v", name, got)
		}
	}
}

func TestMistakesAreNamedWithTheirLine(t *testing.T) {
	for _, c := range []struct{ from, to, want string }{
		{"peers: 12", "pears: 12", `line 2: "pears" is unknown here; the names are: about, duration`},
		{"peers: 12\n", "", `line 1: "peers" is missing`},
		{"peers: 12", "peers: 1001", "line 2: peers: \"1001\" is not a whole number from 1 to 1000"},
		{"peers: 12", "peers: 999", "line 12: that makes 1001 peers"},
		{"peers: 12", "peers:", "line 2: peers: it has an empty value"},
		{"1m30s", "90", `line 3: duration: "90" is not a time`},
		{"1m30s", "45s", "line 15: a fault at 50s does not lie within"},
		{"    rate", "\trate", "line 6: "},
		{"    rate", "   rate", "line 6: "},
		{"rate: 20/s", "rate:\u00a020/s", "line 6: could not find expected ':', on a line with a tab or a no-break space"},
		{"rate: 20/s", "rate:20/s", "line 6: "},
		{"20/s", "1,5", "line 6: rate: \"1,5\" is not a number"},
		{"20/s", "11112/s", "line 5: the workload comes to 1000080 operations"},
		{"25%", "0.25", "line 7: put: \"0.25\" is not a percentage"},
		{"75%", "70%", "line 5: put, get and del add up to 95%"},
		{"get: 75%", "PUT: 75%", "line 8: put is already set on line 7"},
		{"1KiB", "65537", "line 9: size: a value has from 8 bytes to 64KiB"},
		{"size: 1KiB", "until: 2m", "line 5: a load from 0s until 2m0s"},
		{"schlüssel", "schl\xfcssel", "line 5: it is not UTF-8"},
		{"at: 40s", "at: 5s", "line 11: there is no peer 13 by then"},
		{"12-13", "leader", `line 11: kill: "leader" is not a list of peers' numbers: a right one is 3, or 0-3,7, or "coordinators"`},
		{"12-13", "12,13", `line 11: "13" is unknown here; inside { }, a value with a comma goes in quotes`},
		{"add: 2", "add: 2, kill: 1", "line 12: kill: this fault is already"},
		{", add: 2", "", "line 12: this fault lacks its action"},
		{`"0-2,5", 7`, "0-2, 2", "line 13: peer 2 is on two sides"},
		{"every: 5s", "every: 5s, for: 2m", "line 14: churn until 2m30s"},
		{"heal: true", "heal: false", "line 16: heal: "},
		{"heal: true", "link: {jitter: 1ms}", "line 15: the jitter"},
		{"get-p99: 1s", "get-p99: 0s", "line 18: get-p99: it must be more than zero"},
		{"{memory: 10%}", "10%", "line 20: flat: this takes names and their values"},
	} {
		if _, err := scenario.Read(strings.NewReader(strings.Replace(clean, c.from, c.to, 1)), "f"); err == nil || !strings.HasPrefix(err.Error(), "f, "+c.want) {
			t.Errorf("%q: got %v, want %s", c.to, err, c.want)
		}
	}
}

func TestLimitsAreReachable(t *testing.T) {
	read(t, strings.NewReplacer("peers: 12", "peers: 998", "20/s", "11111/s", "1KiB", "64KiB").Replace(clean))
}

func FuzzScenario(f *testing.F) {
	f.Add(clean)
	f.Add("peers: &n 3\nduration: 1s\nfaults: &f [{at: 0, partition: *f}, {at: 0s, add: *n}]")
	f.Fuzz(func(t *testing.T, file string) {
		if _, err := scenario.Read(strings.NewReader(file), "f"); err != nil && !strings.HasPrefix(err.Error(), "f, line ") && len(file) < 1<<19 {
			t.Fatal("no line is named:", err)
		}
	})
}
