// Package scenario says what the benchmark measures. Each scenario is a file of
// its own, and is listed in [All].
package scenario

import "github.com/oncepost/oncepost/test/bench/measure"

// All is every scenario, in the order of the report.
var All = []measure.Scenario{
	workerScenario,
	worker15Scenario,
	roleScenario,
	lookupScenario,
	pipelineScenario,
	sustainedScenario,
	replicatedScenario,
	relayScenario,
	latencyScenario,
	wakeScenario,
	hotKeyScenario,
	contentionScenario,
	dirtyScenario,
	receiptsScenario,
	storyScenario,
	heldScenario,
	memoryScenario,
	idleScenario,
	delayScenario,
	snapshotScenario,
	transactionalScenario,
	archiveScenario,
	footprintScenario,
	formatScenario,
	requestsScenario,
	payoutsScenario,
	timersScenario,
	overdueScenario,
	sickScenario, // last, since its brokers stay up until the run ends
}

// Backlogs are sized so that each contender works for a few seconds.
const (
	fastBacklog   = 160_000
	mediumBacklog = 40_000
	slowBacklog   = 8_000
)
