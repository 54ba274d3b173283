package sim

import (
	"math"
	"strconv"
	"strings"
)

// Columns returns a report as one row of a table, with the same names for every
// report. A figure that the run did not give is empty.
func (r Report) Columns() (names, values []string) {
	add := func(name string, value float64) {
		names, values = append(names, name), append(values, strconv.FormatFloat(math.Round(value*1000)/1000, 'f', -1, 64))
	}
	addIf := func(name string, value float64, given bool) {
		if add(name, value); !given {
			values[len(values)-1] = ""
		}
	}
	addSeconds := func(name string, seconds *float64) {
		if seconds == nil {
			addIf(name, 0, false)
		} else {
			add(name, *seconds)
		}
	}
	add("table_mean", r.Table.Mean)
	for _, op := range r.Operations {
		name := strings.ReplaceAll(op.Name, " ", "_")
		add(name+"_done", float64(op.Done))
		add(name+"_failed", float64(op.Failed))
		addIf(name+"_hops", op.Hops.Mean, op.Done > 0)
		addIf(name+"_p50_ms", op.Milliseconds.P50, op.Done > 0)
		addIf(name+"_p99_ms", op.Milliseconds.P99, op.Done > 0)
		add(name+"_requests", op.Requests)
	}
	add("stored_mean", r.Stored.Mean)
	add("stored_max", r.Stored.Max)
	add("served_mean", r.Served.Mean)
	add("served_max", r.Served.Max)
	add("requests_joins", float64(r.Requests.Joins))
	add("requests_upkeep", float64(r.Requests.Upkeep))
	add("requests_rings", float64(r.Requests.Rings))
	add("requests_repair", float64(r.Requests.Repair))
	add("seconds", r.Seconds)
	add("crashed", float64(r.Crashed))
	add("keys", float64(r.Keys.Total))
	add("keys_lost", float64(r.Keys.Lost))
	add("keys_short", float64(r.Keys.Short))
	add("transfers", float64(r.Keys.Transfers))
	addSeconds("repair_seconds", r.Keys.RepairSeconds)
	add("coordinators", float64(r.Rings.Coordinators))
	add("leaderless", float64(r.Rings.Leaderless))
	add("first_elections", float64(r.Rings.FirstElections))
	add("later_elections", float64(r.Rings.LaterElections))
	addSeconds("failover_seconds", r.Rings.FailoverSeconds)
	return names, values
}
