// Package inbox makes an operation change a PostgreSQL database once, however
// often it is asked for.
//
// An operation has an [Identity], which its sender repeats on every attempt, and
// a fingerprint: bytes that say what it means. The first attempt stores a
// receipt in the transaction that does the work. A repeat gets the first
// result, a refusal included. Other content under the same identity is a
// conflict and changes nothing. PostgreSQL's unique key decides between
// attempts, so any number of processes can share an inbox.
//
// [Inbox.Do] owns the transaction. It retries what is worth retrying, settles a
// commit whose reply was lost, and says what became of the operation:
//
//	report := box.Do(ctx, inbox.Identity{ID: paymentID}, fingerprint, charge)
//	switch report.Outcome { ... }
//
// [Inbox.Claim] and [Inbox.ClaimSQL] join a transaction of your own instead.
// Package inboxhttp puts Do behind an Idempotency-Key header.
//
// A Kafka consumer with the same name uses the same receipts, so an operation
// that arrives both ways applies once if both give it the same fingerprint.
//
// An identity is honoured for [Config.Retention]. A service with no consumer
// calls [Inbox.Run] to remove older receipts.
package inbox
