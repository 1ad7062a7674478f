//go:build long

package browser

import (
	"flag"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/internal/harness/testenv"
)

var records = flag.Int("records", 1_000_000, "how many records to put in quarantine")

// This reports times, and fails only on a page that does not load.
func TestPagesWithAMillionQuarantinedRecords(t *testing.T) {
	s := newShop(t)
	reading, _ := s.haveABadDay(testenv.Name(t, "receipts"))
	s.quarantineMany(*records)
	s.exec(`vacuum analyze oncepost.quarantine`)

	b := s.signIn(onCall)
	b.open("/quarantine")
	require.Contains(t, b.text("tbody"), "the warehouse is closed")
	oneCause := eval[string](b, `document.querySelector("tbody a").search`)
	t.Logf("%-24s %10s %10s %10s", "page", "first ms", "median ms", "server ms")
	for _, stop := range append(reading,
		stop{name: "records of a cause", path: "/quarantine/records" + oneCause},
		stop{name: "records of a rare reason", path: "/quarantine/records?with_reason=conflict"},
		stop{name: "records of a key", path: "/quarantine/records?key=bulk-77"},
		stop{name: "records by error text", path: "/quarantine/records?cause=nowhere"},
		stop{name: "causes of a consumer", path: "/quarantine?consumer=billing&with_reason=failed"},
		stop{name: "causes of the last hour", path: "/quarantine?since=1h"},
		stop{name: "search for a key", path: "/search?q=bulk-77"},
		stop{name: "search for a message", path: "/search?q=bulk-m-77"},
		stop{name: "audit", path: "/audit"},
		stop{name: "plan for a cause", path: "/plan/quarantine-retry" + oneCause},
		stop{name: "plan to erase a key", path: "/plan/erase?key=bulk-77"},
	) {
		var loaded, served []float64
		for range 5 {
			b.visit(stop)
			times := eval[[2]float64](b, `(n => [n.loadEventStart, n.responseStart])(performance.getEntriesByType("navigation")[0])`)
			loaded, served = append(loaded, times[0]), append(served, times[1])
		}
		t.Logf("%-24s %10.0f %10.0f %10.0f", stop.name, loaded[0], slices.Sorted(slices.Values(loaded))[2], slices.Sorted(slices.Values(served))[2])
	}
}
