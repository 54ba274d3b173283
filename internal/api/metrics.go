package api

import (
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/ringkad/ringkad/node"
)

// metrics has a registry of its own, so that many servers can share a process.
type metrics struct {
	registry *prometheus.Registry
	requests *prometheus.CounterVec
	seconds  *prometheus.HistogramVec
	// handler is built at the first scrape, which most peers never get.
	handler func() http.Handler
}

func newMetrics(n *node.Node) *metrics {
	m := &metrics{
		registry: prometheus.NewRegistry(),
		requests: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "ringkad_api_requests_total", Help: "Requests to the HTTP API that have ended.",
		}, []string{"route", "status"}),
		seconds: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "ringkad_api_request_duration_seconds", Help: "How long they took.", Buckets: prometheus.ExponentialBuckets(0.001, 4, 9),
		}, []string{"route"}),
	}
	m.handler = sync.OnceValue(func() http.Handler {
		m.registry.MustRegister(m.requests, m.seconds, prometheus.CollectorFunc(func(to chan<- prometheus.Metric) { collect(n, to) }),
			collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
		// A compressor's tables would stay resident, to save nothing on loopback.
		return promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{DisableCompression: true})
	})
	return m
}

func (m *metrics) serve(w http.ResponseWriter, r *http.Request) { m.handler().ServeHTTP(w, r) }

func (m *metrics) count(route string, status int, took time.Duration) {
	m.requests.WithLabelValues(route, strconv.Itoa(status)).Inc()
	m.seconds.WithLabelValues(route).Observe(took.Seconds())
}

// collect reads what the node keeps anyway, so the node counts nothing for it.
func collect(n *node.Node, to chan<- prometheus.Metric) {
	const gauge, counter = prometheus.GaugeValue, prometheus.CounterValue
	status, ring, usage := n.Status(), n.Ring(), n.Usage()
	states := prometheus.NewDesc("ringkad_state", "1 for the state that the peer is in.", []string{"state"}, nil)
	for _, state := range []node.State{node.Joining, node.Joined, node.Alone, node.CutOff} {
		to <- prometheus.MustNewConstMetric(states, gauge, oneIf(state == status.State), string(state))
	}
	for _, m := range []struct {
		name  string
		kind  prometheus.ValueType
		value float64
		help  string
	}{
		{"serving", gauge, oneIf(status.Serving), "1 for a server, 0 for a client."},
		{"table_peers", gauge, float64(status.Peers), "Peers in the routing table."},
		{"table_servers", gauge, float64(status.Servers), "Peers in the table of ringkad servers."},
		{"known_peers", gauge, float64(status.Known), "Peers from which a lookup can start."},
		{"connections", gauge, float64(usage.Connections), "Open libp2p connections."},
		{"served_requests_per_second", gauge, usage.RequestRate, "Recent rate of other peers' requests."},
		{"stored_bytes", gauge, float64(status.Stored), "Bytes held for the swarm."},
		{"quota_bytes", gauge, float64(usage.Quota), "The most that may be held."},
		{"disk_free_bytes", gauge, float64(usage.Disk.Free), "Free space under the data folder."},
		{"disk_reserve_bytes", gauge, float64(usage.Disk.Reserve), "Free space below which no more is held."},
		{"ring_members", gauge, float64(len(ring.Members)), "Servers in this one's ring."},
		{"ring_term", gauge, float64(ring.Term), "The term of the ring's last election."},
		{"ring_coordinated", gauge, oneIf(ring.Coordinator != ""), "1 while the ring has a coordinator."},
		{"repair_led_rounds_total", counter, float64(ring.Repair.Rounds), "Rounds of repair led as coordinator."},
		{"repair_alone_rounds_total", counter, float64(ring.Repair.AloneRounds), "Rounds of repair made alone."},
		{"repair_pulled_entries_total", counter, float64(ring.Repair.Pulled), "Entries fetched from other holders."},
		{"repair_pulled_bytes_total", counter, float64(ring.Repair.PulledBytes), "Bytes fetched from other holders."},
		{"repair_dropped_entries_total", counter, float64(ring.Repair.Dropped), "Surplus copies deleted."},
		{"repair_surplus_entries", gauge, float64(ring.Repair.Surplus), "Surplus copies still kept."},
	} {
		to <- prometheus.MustNewConstMetric(prometheus.NewDesc("ringkad_"+m.name, m.help, nil, nil), m.kind, m.value)
	}
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
