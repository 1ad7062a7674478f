// Package effect makes the calls that cannot join a PostgreSQL transaction: a
// payment, an email, a long piece of local work.
//
// A handler records the intent with [Queue.Enqueue], in its own transaction.
// The effect's key derives from the message, so it is the same however often the
// message is handled. A [Runner] then leases the effect, calls the provider
// with no connection held, and commits the answer together with your follow-up:
// the writes and events that depend on it.
//
// A call can reach the provider and leave no answer behind: the reply is lost,
// or the process dies. What happens next depends on what you declare in
// [Provider]:
//
//   - It honours the key: the call is repeated under that key while the provider
//     still remembers it. The provider acts once.
//   - It can only be asked about a key: it is asked, and never called again.
//     This is weaker: it acts at most once, and an effect that it never got
//     ends as unknown.
//   - Neither: the effect ends as unknown at once. This is the weakest.
//
// An unknown effect waits for an operator, who asks the provider and runs
// "oncepost effect resolve" or "oncepost effect retry". In every case the
// follow-up commits once. Effects have no order among themselves: to make one
// follow another, enqueue it in the other's follow-up.
//
// An effect can wait for a time, and [Queue.Cancel] stops one that cannot have
// reached its provider yet. A kind with Work in place of a provider is a local
// job, whose writes commit together with its end.
package effect
