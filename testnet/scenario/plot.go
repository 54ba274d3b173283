package scenario

import (
	"cmp"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// The drawing area of a plot, in the units of its SVG.
const plotWidth, plotHeight = 800, 160

type point struct {
	at    time.Duration
	value float64
}

type series struct {
	name   string
	points []point
}

// plot is a chart over the time of a run, laid out for the page's template.
type plot struct {
	Title  string
	Lines  []line
	X, Y   []tick
	Events []tick
}

type line struct{ Name, Path string }

type tick struct {
	At    float64
	Label string
}

// layOut leaves a gap in a line wherever a value is NaN.
func layOut(title string, end time.Duration, events []Event, all ...series) plot {
	p, highest := plot{Title: title}, 0.0
	for _, s := range all {
		for _, point := range s.points {
			if point.value > highest {
				highest = point.value
			}
		}
	}
	step := roundStep(cmp.Or(highest, 1) / 4)
	steps := max(1, math.Ceil(highest/step))
	x := func(at time.Duration) float64 { return math.Round(10*plotWidth*min(1, float64(at)/float64(end))) / 10 }
	y := func(value float64) float64 { return math.Round(10*plotHeight*(1-value/step/steps)) / 10 }
	for i := 0.0; i <= steps; i++ {
		p.Y = append(p.Y, tick{y(i * step), humanize.Ftoa(i * step)})
	}
	for at, gap := time.Duration(0), timeStep(end/8); at <= end; at += gap {
		p.X = append(p.X, tick{x(at), at.String()})
	}
	for _, e := range events {
		p.Events = append(p.Events, tick{x(e.From), fmt.Sprintf("%s, %s: %s", rounded(e.From), e.Action, e.Detail)})
	}
	for _, s := range all {
		var path strings.Builder
		pen := "M%g %gh0" // which leaves a dot, if no line follows
		for _, point := range s.points {
			if math.IsNaN(point.value) {
				pen = "M%g %gh0"
				continue
			}
			fmt.Fprintf(&path, pen, x(point.at), y(point.value))
			pen = "L%g %g"
		}
		if path.Len() > 0 {
			p.Lines = append(p.Lines, line{s.name, path.String()})
		}
	}
	return p
}

// roundStep returns the next 1, 2 or 5 times a power of ten.
func roundStep(least float64) float64 {
	power := math.Pow(10, math.Floor(math.Log10(least)))
	for _, factor := range []float64{1, 2, 5} {
		if factor*power >= least {
			return factor * power
		}
	}
	return 10 * power
}

// timeStep is roundStep in seconds, minutes or hours.
func timeStep(least time.Duration) time.Duration {
	for _, unit := range []time.Duration{time.Hour, time.Minute} {
		if least > unit/3 {
			return unit * time.Duration(roundStep(max(1, float64(least)/float64(unit))))
		}
	}
	return time.Second * time.Duration(roundStep(max(1, least.Seconds())))
}
