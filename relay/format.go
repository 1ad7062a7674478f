package relay

import (
	"slices"

	outboxstore "github.com/oncepost/oncepost/internal/store/outbox"
	"github.com/oncepost/oncepost/internal/telemetry"
)

// traceOf returns the trace that the event was enqueued in.
func traceOf(event *outboxstore.Event) telemetry.Trace {
	enqueued := telemetry.Trace{Parent: string(event.TraceParent)}
	for pair := range slices.Chunk(event.Headers, 2) {
		switch name := string(pair[0]); {
		case name == telemetry.TraceParentHeader: // the caller set a trace of its own, and any tracestate header belongs to that
			return telemetry.Trace{Parent: enqueued.Parent}
		case name == telemetry.TraceStateHeader && len(pair) == 2:
			enqueued.State = string(pair[1])
		}
	}
	return enqueued
}
