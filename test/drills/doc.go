// Package drills holds the operator's drills. Each brings about an incident on
// real servers, then finds and repairs it with the real commands, as
// docs/runbook.md says to.
package drills
