// Package failpoint names the moments at which a crash matters, so that tests
// can kill a real process at each. Without the build tag "failpoints" every
// call compiles to nothing.
//
// With the tag, ONCEPOST_FAILPOINT=NAME[:N] makes the process print
// "failpoint NAME" to standard error and SIGKILL itself the Nth time it gets
// there (":N:stop" sends SIGSTOP instead), and ONCEPOST_SABOTAGE=NAME,...
// switches safeguards off, to prove that the tests notice.
package failpoint

// Point is a moment to crash at.
type Point string

// The consumer's points. Requests share those from the claim to the commit.
const (
	AfterReceive       Point = "after-receive"
	AfterClaim         Point = "after-claim"
	AfterBusinessWrite Point = "after-business-write"
	AfterOutboxWrite   Point = "after-outbox-write"
	AfterCommit        Point = "after-commit"
	BeforeOffsetCommit Point = "before-offset-commit"
	AfterOffsetCommit  Point = "after-offset-commit"
)

// The relay's points.
const (
	RelayBeforeSend       Point = "relay-before-send"
	RelayAfterAck         Point = "relay-after-ack"
	RelayAfterKafkaCommit Point = "relay-after-kafka-commit"
	RelayAfterRecord      Point = "relay-after-record"
)

// RepublishAfterAck is where a republish has sent events, and not yet saved its progress.
const RepublishAfterAck Point = "republish-after-ack"

// The effect runner's points. The intent commits at [AfterCommit].
const (
	EffectAfterClaim   Point = "effect-after-claim"
	EffectAfterReply   Point = "effect-after-reply"
	EffectAfterOutcome Point = "effect-after-outcome"
)

// Sabotage is a safeguard switched off.
type Sabotage string

const (
	// NoPositions resumes from Kafka's committed offset, so that only the inbox catches repeats.
	NoPositions Sabotage = "no-positions"
	// OffsetsFirst commits a batch's offsets before its transaction.
	OffsetsFirst Sabotage = "offsets-first"
	// NoInbox treats every message as new.
	NoInbox Sabotage = "no-inbox"
	// RemoveBeforeAck removes outbox rows before they are sent.
	RemoveBeforeAck Sabotage = "remove-before-ack"
	// NoKeys records no keys in receipts and delivery records, so that the benchmark can tell what they cost.
	NoKeys Sabotage = "no-keys"
	// FreshEffectKey sends each attempt of an effect under a new key.
	FreshEffectKey Sabotage = "fresh-effect-key"
)
