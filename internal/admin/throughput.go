package admin

import (
	"context"
	"time"

	installstore "github.com/oncepost/oncepost/internal/store/install"
)

const (
	// ThroughputStep is the time that one count of a [Series] covers.
	ThroughputStep = 5 * time.Second
	// ThroughputSteps is how many of them reach back five minutes.
	ThroughputSteps = 60
	// throughputRows keeps the report quick on a busy installation, whose series are shorter for it.
	throughputRows = 50_000
)

// Series is what passed in each of the last steps.
type Series struct {
	// Counts has the latest step first. It ends early if there was too much to read.
	Counts []int64
	// AtLeast says that even the one step in Counts was not read to its end.
	AtLeast bool
}

// Throughput is the recent work of the whole installation, from the rows that the work left.
type Throughput struct {
	// Messages and Requests count receipts, Events deliveries, and Effects final answers.
	Messages, Requests, Events, Effects Series
}

// Throughput takes a bounded time, however busy the installation.
func (a *Admin) Throughput(ctx context.Context) (Throughput, error) {
	now, err := installstore.Now(ctx, a.pool)
	if err != nil {
		return Throughput{}, err
	}
	// Rows have the time at which their transaction began, so the last second is not all there yet.
	until := now.Add(-time.Second).Truncate(ThroughputStep)
	counts, err := installstore.FlowCounts(ctx, a.pool, a.schema, until.Add(-ThroughputSteps*ThroughputStep), until, ThroughputStep, throughputRows)
	return Throughput{
		Messages: seriesOf(counts, installstore.FlowMessages), Requests: seriesOf(counts, installstore.FlowRequests),
		Events: seriesOf(counts, installstore.FlowEvents), Effects: seriesOf(counts, installstore.FlowEffects),
	}, err
}

func seriesOf(counts []installstore.FlowCount, flow installstore.Flow) Series {
	sums, known := make([]int64, ThroughputSteps), ThroughputSteps
	for _, c := range counts {
		if c.Flow == flow && c.StepsAgo >= 0 && c.StepsAgo < ThroughputSteps { // a change of daylight saving can shift an effect's step
			sums[c.StepsAgo] += c.Count
		}
		// A consumer's messages and requests are read together, so too many of either cut both short.
		if c.Partial && (c.Flow == flow || isReceipt(c.Flow) && isReceipt(flow)) {
			known = min(known, c.StepsAgo)
		}
	}
	return Series{Counts: sums[:max(known, 1)], AtLeast: known < 1}
}

func isReceipt(flow installstore.Flow) bool {
	return flow == installstore.FlowMessages || flow == installstore.FlowRequests
}
