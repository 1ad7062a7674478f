// Package consumer makes each Kafka message change a PostgreSQL database once.
//
// A handler gets a message and a transaction. In that transaction the consumer
// stores the message's receipt, the handler makes its change and enqueues its
// events, and the partition's position moves on. Only after the commit is the
// offset committed to Kafka. A message that comes again finds its receipt, and
// its handler is not called.
//
// # Writing a handler
//
// Messages that have already arrived share a transaction, which is where the
// speed comes from. So:
//
//   - Do everything through the transaction. A handler can run again after a
//     rollback, even one caused by another message; only its writes are undone.
//     For an outside call, record an effect.
//   - now() is the same for the whole batch.
//   - When the business says no, call [Message.Refuse] and return nil. A refusal
//     commits, with whatever the handler wrote, and is final.
//   - When the message has come too soon, return [Postpone]. Its writes are undone,
//     and it runs again after the wait, before the later messages of its key.
//   - An error or a panic rolls the batch back. The consumer finds the message at
//     fault, tries it a few times, and then moves it to quarantine, where it is
//     tried again at growing intervals. Later messages of its key are held
//     behind it, and other keys flow.
//   - An outage, a deadlock, a rebalance and a shutdown cost no attempt.
//
// [Handle] takes one message at a time. [HandleBatch] takes a batch's new
// messages together, for set-based SQL. [Route] picks a handler by the message's
// type, and [HandleWithLookup] makes slow reads before the transaction.
//
// # Identity
//
// The producer must give each operation an ID and keep it when it retries.
// [Config.Identity] says where the ID is. The same ID with other content is a
// conflict: it changes nothing, and goes to quarantine. So is the same ID on a
// second topic, unless it is a CloudEvent's or [Config.TopicsShareIDs] is set.
//
// # Names
//
// Receipts and positions are stored under [Config.Name], which defaults to the
// group. [Consumer.Run] refuses a change of either that would apply messages
// again. To change the group, keep the name. To change the name, run
// "oncepost consumer rename".
package consumer
