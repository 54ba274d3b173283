package api

import (
	"context"
	"net/http"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
)

// Resources is what a peer's process takes. What its system does not tell is zero.
type Resources struct {
	Resident, Goroutines, Descriptors int64
}

// Resources reads the peer's metrics.
func (c Client) Resources(ctx context.Context) (r Resources, err error) {
	err = c.do(ctx, http.MethodGet, "/metrics", Params{}, noBody, func(response *http.Response) error {
		parser := expfmt.NewTextParser(model.UTF8Validation)
		families, err := parser.TextToMetricFamilies(response.Body)
		gauge := func(name string) (sum int64) {
			for _, metric := range families[name].GetMetric() {
				sum += int64(metric.GetGauge().GetValue())
			}
			return sum
		}
		r = Resources{gauge("process_resident_memory_bytes"), gauge("go_goroutines"), gauge("process_open_fds")}
		return err
	})
	return r, err
}
