package pages

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/oncepost/oncepost/internal/admin"
)

// chart is a series as a line in a box of 100 by 100, with the latest step on the right.
type chart struct {
	// Rate is that of the last ten seconds, and Peak that of the busiest step.
	Rate, Peak string
	// Span is the time that the box covers.
	Span       string
	Line, Area string
}

func chartOf(s admin.Series) chart {
	peak, recent := slices.Max(s.Counts), s.Counts[:min(len(s.Counts), 2)]
	var sum int64
	for _, n := range recent {
		sum += n
	}
	c := chart{
		Rate: perSecond(float64(sum) / float64(len(recent))), Peak: perSecond(float64(peak)),
		Span: duration(time.Duration(len(s.Counts)) * admin.ThroughputStep),
	}
	if s.AtLeast {
		c.Rate, c.Peak = c.Rate+"+", c.Peak+"+"
	}
	counts := s.Counts
	if len(counts) == 1 {
		counts = []int64{counts[0], counts[0]}
	}
	points := make([]string, len(counts))
	for i, n := range counts {
		points[i] = fmt.Sprintf("%.1f,%.1f", 100-100*float64(i)/float64(len(counts)-1), 100-95*float64(n)/float64(max(peak, 1)))
	}
	c.Line = strings.Join(points, " ")
	c.Area = "100,100 " + c.Line + " 0,100"
	return c
}

func perSecond(perStep float64) string {
	rate := perStep / admin.ThroughputStep.Seconds()
	if rate > 0 && rate < 9.95 {
		return fmt.Sprintf("%.1f", rate)
	}
	return number(int64(math.Round(rate)))
}
