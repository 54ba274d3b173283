package scenario

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/ringkad/ringkad/internal/settings"
	"github.com/ringkad/ringkad/node"
	"github.com/ringkad/ringkad/testnet"
	"github.com/ringkad/ringkad/testnet/history"
)

// The limits of a file. A run keeps its whole history in memory.
const (
	maxOperations = 1_000_000
	maxDuration   = 7 * 24 * time.Hour
	maxLoads      = 100
	maxFaults     = 1000
	maxLiars      = 200
	maxRate       = 100_000
	// maxKey leaves room for a key's number.
	maxKey = node.MaxKey - 16

	// defaultSettle lets a ring notice a death, elect and repair.
	defaultSettle = 30 * time.Second
	defaultKeys   = 100
	defaultSize   = 100
)

func format() settings.Format {
	return settings.Format{
		Name:      "scenario",
		RightForm: `a right line is "peers: 24", with a space after the colon, indented by spaces as far as its neighbours`,
		IfEmpty:   `it needs at least "peers" and "duration"`,
	}
}

// ReadFile is Read from a path.
func ReadFile(path string) (*Scenario, error) {
	document, err := format().ReadFile(path)
	if err != nil {
		return nil, err
	}
	return decode(document)
}

// Read reads a scenario in YAML. An error names the path, and the line of the mistake.
func Read(r io.Reader, path string) (*Scenario, error) {
	document, err := format().Read(r, path)
	if err != nil {
		return nil, err
	}
	return decode(document)
}

// decoder fills a Scenario in.
type decoder struct {
	Scenario
	// later are the checks that need the whole file, whose order is free.
	later      []func() error
	operations float64
}

func decode(document *settings.Document) (*Scenario, error) {
	name := filepath.Base(document.Path)
	d := &decoder{Scenario: Scenario{Name: strings.TrimSuffix(name, filepath.Ext(name)), Settle: defaultSettle}}
	err := fields{
		"name": value(&d.Name, verbatim), "about": value(&d.About, verbatim),
		"peers":    value(&d.Peers, whole(1, testnet.MaxProcesses)),
		"duration": value(&d.Duration, positive(parseTime)), "settle": value(&d.Settle, parseTime),
		"seed":     value(&d.Seed, parseSeed),
		"workload": list(maxLoads, d.load), "faults": list(maxFaults, d.fault), "expect": d.expectations(),
	}.section("peers", "duration").take(&yaml.Node{Kind: yaml.MappingNode, Content: document.Pairs, Line: 1})
	for i := 0; err == nil && i < len(d.later); i++ {
		err = d.later[i]()
	}
	if mistake, found := errors.AsType[lineError](err); found {
		return nil, fmt.Errorf("%s: %w", document.At(mistake.line), mistake.error)
	}
	slices.SortStableFunc(d.Faults, func(a, b Fault) int { return cmp.Compare(a.At, b.At) })
	return &d.Scenario, nil
}

func (d *decoder) checkLater(n *yaml.Node, check func() error) {
	d.later = append(d.later, func() error { return blame(n, check()) })
}

func (d *decoder) load(n *yaml.Node) error {
	l := Load{Key: "key", Keys: defaultKeys, Size: defaultSize}
	percent := settings.ParsePercent
	d.checkLater(n, func() error { return d.addLoad(l) })
	return fields{
		"from": value(&l.From, parseTime), "until": value(&l.Until, positive(parseTime)), "rate": value(&l.Rate, parseRate),
		"key": value(&l.Key, parseKey), "keys": value(&l.Keys, whole(1, math.MaxInt32)),
		"put": value(&l.Put, percent), "get": value(&l.Get, percent), "del": value(&l.Del, percent),
		"size": value(&l.Size, parseValueSize), "ttl": value(&l.TTL, positive(parseTime)),
		"peers": d.peers(&l.Peers, "", &d.Duration),
	}.section("rate")(n)
}

func (d *decoder) addLoad(l Load) error {
	const rounding = 0.002 // lets three thirds pass
	l.Until = cmp.Or(l.Until, d.Duration)
	d.operations += l.Rate * (l.Until - l.From).Seconds()
	switch total := l.Put + l.Get + l.Del; {
	case math.Abs(total-1) > rounding:
		return fmt.Errorf("put, get and del add up to %.4g%%, not 100%%", 100*total)
	case l.Until > d.Duration || l.From >= l.Until:
		return fmt.Errorf("a load from %v until %v does not lie within the duration of %v", l.From, l.Until, d.Duration)
	case d.operations > maxOperations:
		return fmt.Errorf("the workload comes to %.0f operations, and a run records up to %d", d.operations, maxOperations)
	}
	d.Workload = append(d.Workload, l)
	return nil
}

func (d *decoder) fault(n *yaml.Node) error {
	var f Fault
	known := fields{"at": value(&f.At, parseTime)}
	for action, take := range d.actions(&f) {
		known[string(action)] = func(n *yaml.Node) error {
			if f.Action != "" {
				return fmt.Errorf("this fault is already a %s; start another with a dash", f.Action)
			}
			f.Action = action
			return take(n)
		}
	}
	if err := known.section("at")(n); err != nil {
		return err
	} else if f.Action == "" {
		return errors.New("this fault lacks its action: add, churn, heal, kill, link, partition, start or sybil")
	}
	i := len(d.Faults)
	d.Faults = append(d.Faults, f)
	d.checkLater(n, func() error { return d.completeFault(&d.Faults[i]) })
	return nil
}

func (d *decoder) actions(f *Fault) map[Action]field {
	return map[Action]field{
		Kill:  d.peers(&f.Peers, "coordinators", &f.At),
		Start: d.peers(&f.Peers, "stopped", &f.At),
		Add:   value(&f.Count, whole(1, testnet.MaxProcesses)),
		Heal:  onlyTrue,
		Sybil: fields{
			"key": value(&f.Key, parseKey), "liars": value(&f.Count, whole(1, maxLiars)),
			"replay": value(&f.Lies.Replay, settings.ParseSwitch), "refuse": value(&f.Lies.Refuse, settings.ParseSwitch),
		}.section("key", "liars"),
		Partition: list(testnet.MaxProcesses, func(n *yaml.Node) error {
			var side testnet.Peers
			err := d.peers(&side, "", &f.At)(n)
			f.Sides = append(f.Sides, side)
			return err
		}),
		Link: fields{
			"delay": value(&f.Link.Delay, parseTime), "jitter": value(&f.Link.Jitter, parseTime),
			"loss": value(&f.Link.Loss, settings.ParsePercent), "peers": d.peers(&f.Link.Peers, "", &f.At),
		}.section(),
		Churn: func(n *yaml.Node) error {
			f.Churn.Down = testnet.DefaultDown
			return fields{
				"every": value(&f.Churn.Every, parseTime), "down": value(&f.Churn.Down, parseTime), "for": value(&f.Churn.For, positive(parseTime)),
				"replace": value(&f.Churn.Replace, settings.ParseSwitch), "spare": d.peers(&f.Churn.Spare, "", &f.At),
			}.section("every")(n)
		},
	}
}

func (d *decoder) completeFault(f *Fault) error {
	switch {
	case f.At >= d.Duration:
		return fmt.Errorf("a fault at %v does not lie within the duration of %v", f.At, d.Duration)
	case f.Action == Partition && len(f.Sides) == 0:
		return errors.New("a partition needs the peers of one side or more")
	case f.Action == Add && d.peersBy(f.At) > testnet.MaxProcesses:
		return fmt.Errorf("that makes %d peers, and a testnet has up to %d", d.peersBy(f.At), testnet.MaxProcesses)
	case f.Action != Churn:
		return testnet.Faults{Sides: f.Sides, Links: []testnet.Impairment{f.Link}}.Check()
	}
	if f.Churn.For = cmp.Or(f.Churn.For, d.Duration-f.At); f.At+f.Churn.For > d.Duration {
		return fmt.Errorf("churn until %v does not lie within the duration of %v", f.At+f.Churn.For, d.Duration)
	}
	return f.Churn.Check()
}

// peers takes the numbers of peers that exist by some time, or else the word.
func (d *decoder) peers(into *testnet.Peers, word string, by *time.Duration) field {
	return commas(func(n *yaml.Node) error {
		if word != "" && settings.Name(n.Value) == word {
			return nil
		}
		err := value(into, testnet.ParsePeers)(n)
		if err != nil && word != "" {
			return fmt.Errorf("%w, or %q", err, word)
		}
		d.checkLater(n, func() error {
			if last, have := slices.Max(*into), d.peersBy(*by); last >= have {
				return fmt.Errorf("there is no peer %d by then: the peers are 0 to %d", last, have-1)
			}
			return nil
		})
		return err
	})
}

// peersBy leaves out those that churn adds, whose number depends on the run.
func (d *decoder) peersBy(at time.Duration) int {
	peers := d.Peers
	for _, f := range d.Faults {
		if f.Action == Add && f.At <= at {
			peers += f.Count
		}
	}
	return peers
}

func (d *decoder) expectations() field {
	e := &d.Expect
	*e = Expectations{Most: map[history.Kind]int{}, P99: map[history.Verb]time.Duration{}, Flat: map[Resource]float64{}, Rings: true}
	flat := fields{}
	for _, resource := range resources() {
		flat[string(resource)] = entry(e.Flat, resource, settings.ParsePercent)
	}
	known := fields{
		"success": value(&e.Success, positive(settings.ParsePercent)), "leaderless": value(&e.Leaderless, positive(parseTime)),
		"rings": value(&e.Rings, settings.ParseSwitch), "flat": flat.section(), "disk-shrinks": value(&e.DiskShrinks, positive(settings.ParsePercent)),
	}
	for _, verb := range verbs() {
		known[string(verb)+"-p99"] = entry(e.P99, verb, positive(parseTime))
	}
	for _, kind := range history.Kinds() {
		if kind != history.Lagging {
			e.Most[kind] = 0
		}
		known[string(kind)] = func(n *yaml.Node) error {
			if settings.Name(n.Value) == "any" {
				delete(e.Most, kind)
				return nil
			}
			return entry(e.Most, kind, whole(0, maxOperations))(n)
		}
	}
	return known.section()
}

// onlyTrue takes an action that has no details.
func onlyTrue(n *yaml.Node) error {
	if on, _ := settings.ParseSwitch(n.Value); n.Kind != yaml.ScalarNode || !on && n.Value != "" {
		return errors.New(`it takes only "true"`)
	}
	return nil
}

func parseTime(text string) (time.Duration, error) {
	length, err := settings.ParseTime(text)
	if length > maxDuration {
		return 0, fmt.Errorf("%.40q is over 7 days", text)
	}
	return length, err
}

func parseSeed(text string) (uint64, error) {
	seed, err := strconv.ParseUint(strings.TrimSpace(text), 10, 64)
	if err != nil {
		return 0, fmt.Errorf("%.40q is not a whole number from 0 up", text)
	}
	return seed, nil
}

func parseRate(text string) (float64, error) {
	rate, err := strconv.ParseFloat(strings.TrimSpace(strings.TrimSuffix(text, "/s")), 64)
	if err != nil || !(rate > 0 && rate <= maxRate) {
		return 0, fmt.Errorf("%.40q is not a number of operations a second, up to %d: a right one is 20/s or 0.5/s", text, maxRate)
	}
	return rate, nil
}

func parseKey(text string) (string, error) {
	if len(text) > maxKey {
		return "", fmt.Errorf("it has %d bytes, and may have %d", len(text), maxKey)
	}
	return text, nil
}

func parseValueSize(text string) (int, error) {
	size, err := settings.ParseSize(text)
	if err == nil && (size < serialBytes || size > node.MaxValue) {
		return 0, fmt.Errorf("a value has from %d bytes to 64KiB, not %.40q", serialBytes, text)
	}
	return int(size), err
}
