package rig

import (
	"context"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/stretchr/testify/require"
)

// Get asks the admin listener, and returns status 0 while that does not answer.
func (p *Process) Get(path string) (status int, body string) {
	p.t.Helper()
	require.NotEmpty(p.t, p.adminAddr, "%s was started without Admin", p)
	ctx, cancel := context.WithTimeout(p.t.Context(), 10*time.Second)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+p.adminAddr+path, nil)
	require.NoError(p.t, err)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, ""
	}
	defer response.Body.Close()
	content, err := io.ReadAll(response.Body)
	if err != nil {
		return 0, ""
	}
	return response.StatusCode, string(content)
}

// AwaitReady waits until /readyz answers 200.
func (p *Process) AwaitReady() {
	p.t.Helper()
	p.Await(p.name+" to be ready", func() bool {
		status, _ := p.Get("/readyz")
		return status == http.StatusOK
	})
}

// Metric sums the series of a Prometheus metric that have all the given
// labels, each written as in `outcome="duplicate"`.
func (p *Process) Metric(name string, labels ...string) float64 {
	p.t.Helper()
	var page string
	p.Await("the metrics of "+p.name, func() bool {
		var status int
		status, page = p.Get("/metrics")
		return status == http.StatusOK
	})
	var sum float64
	for line := range strings.Lines(page) {
		named := strings.HasPrefix(line, name+"{") || strings.HasPrefix(line, name+" ")
		if !named || slices.ContainsFunc(labels, func(label string) bool { return !strings.Contains(line, label) }) {
			continue
		}
		fields := strings.Fields(line)
		value, err := strconv.ParseFloat(fields[len(fields)-1], 64)
		require.NoError(p.t, err, line)
		sum += value
	}
	return sum
}

// Messages is how many messages a worker has counted under an outcome, such as "duplicate".
func (p *Process) Messages(outcome string) int {
	p.t.Helper()
	return int(p.Metric("oncepost_consumer_messages_total", "outcome="+strconv.Quote(outcome)))
}
