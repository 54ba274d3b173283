package scenario

import (
	"cmp"
	_ "embed"
	"html/template"
	"io"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/ringkad/ringkad/testnet/history"
)

//go:embed page.html
var pageTemplate string

const (
	// mostSlices is how finely the operations are plotted.
	mostSlices    = 120
	failuresShown = 10
	mebibyte      = 1 << 20
)

// failure is an error, and how many operations ended with it.
type failure struct {
	Error string
	Count int
}

// WriteHTML writes one page with no script, which loads nothing.
func (r *Report) WriteHTML(w io.Writer) error {
	page, err := template.New("page").Funcs(template.FuncMap{"time": rounded}).Parse(pageTemplate)
	if err != nil {
		return err
	}
	return page.Execute(w, struct {
		*Report
		Plots         []plot
		Failures      []failure
		Width, Height int
	}{r, r.plots(), r.failures(), plotWidth, plotHeight})
}

func (r *Report) failures() (all []failure) {
	counts := map[string]int{}
	for _, op := range r.History.Ops {
		if !op.Answered() && !op.Killed {
			counts[op.Error]++
		}
	}
	for _, text := range slices.Sorted(maps.Keys(counts)) {
		all = append(all, failure{text, counts[text]})
	}
	slices.SortStableFunc(all, func(a, b failure) int { return cmp.Compare(b.Count, a.Count) })
	return all[:min(len(all), failuresShown)]
}

func (r *Report) plots() (plots []plot) {
	end := r.Duration
	if len(r.Samples) > 0 {
		end = max(end, r.Samples[len(r.Samples)-1].At)
	}
	add := func(title string, all ...series) {
		if p := layOut(title, end, r.Events, all...); len(p.Lines) > 0 {
			plots = append(plots, p)
		}
	}
	slice := max(time.Second, (r.Duration / mostSlices).Round(time.Second))
	sliced := make([][]history.Op, (r.Duration+slice-1)/slice)
	for _, op := range r.History.Ops {
		if i := int(op.Start / slice); i < len(sliced) {
			sliced[i] = append(sliced[i], op)
		}
	}
	ops := func(name string, value func(Tally) float64, verbs ...history.Verb) series {
		s := series{name: name}
		for i, ops := range sliced {
			s.points = append(s.points, point{time.Duration(i)*slice + slice/2, value(tally(ops, verbs...))})
		}
		return s
	}
	add("Operations a second, by their start",
		ops("answered", func(t Tally) float64 { return float64(t.Answered) / slice.Seconds() }, verbs()...),
		ops("failed", func(t Tally) float64 { return float64(t.Failed+t.Killed) / slice.Seconds() }, verbs()...))
	median, tail := func(t Tally) float64 { return t.milliseconds(t.P50) }, func(t Tally) float64 { return t.milliseconds(t.P99) }
	add("Time of a read, ms", ops("median", median, history.Get), ops("99th percentile", tail, history.Get))
	add("Time of a write, ms", ops("median", median, history.Put, history.Del), ops("99th percentile", tail, history.Put, history.Del))
	add("Peers", r.sampled("running", func(s Sample) float64 { return float64(len(s.Peers)) }),
		r.sampled("with no live coordinator", func(s Sample) float64 {
			return float64(len(slices.DeleteFunc(slices.Clone(s.Peers), func(p PeerSample) bool { return p.Led })))
		}))
	add("Resident memory of a peer, MiB", r.spread(Memory, mebibyte)...)
	add("Goroutines of a peer", r.spread(Goroutines, 1)...)
	add("Descriptors of a peer", r.spread(Descriptors, 1)...)
	add("Disk use of a peer, MiB", r.spread(Disk, mebibyte)...)
	return plots
}

func (t Tally) milliseconds(d time.Duration) float64 {
	if t.Answered == 0 {
		return math.NaN()
	}
	return float64(d) / float64(time.Millisecond)
}

func (r *Report) sampled(name string, value func(Sample) float64) series {
	s := series{name: name}
	for _, sample := range r.Samples {
		s.points = append(s.points, point{sample.At, value(sample)})
	}
	return s
}

func (r *Report) spread(resource Resource, unit float64) []series {
	at := func(share float64) func(Sample) float64 {
		return func(s Sample) float64 {
			var amounts []int64
			for _, p := range s.Peers {
				if amount, measured := p.Usage[resource]; measured {
					amounts = append(amounts, amount)
				}
			}
			if len(amounts) == 0 {
				return math.NaN()
			}
			return float64(quantile(amounts, share)) / unit
		}
	}
	return []series{r.sampled("median", at(0.5)), r.sampled("most", at(1))}
}
