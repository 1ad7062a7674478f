// Package inboxhttp makes a retried HTTP request change a PostgreSQL database
// once. It works with any net/http router.
//
// A client sends an Idempotency-Key header and repeats it on every retry. Your
// [Handler] gets a transaction; its response is stored in that transaction and
// sent only after the commit.
//
//	the first request              201, or the status that the handler wrote
//	a repeat                       the same body, with 200 for 201 and Idempotent-Replayed: true
//	a refusal (4xx), first or not  as the handler wrote it
//	other content under the key    409
//	an error, a panic or a 5xx     nothing is stored, and a retry runs the handler again
//	the outcome is not known       503 with Retry-After and Location: retry with the same key
//
// [Config.Tenant] and [Config.Caller] say whose key it is, from the authentication
// in front of the middleware. A stored answer goes only to the caller that it was for.
//
// [Middleware.Handle] suits most routes. [Middleware.HandleOperation] is for a
// route that chooses its own identity or fingerprint, or shares its results
// with a Kafka consumer.
package inboxhttp
