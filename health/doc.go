// Package health serves /healthz and /readyz for a program that runs consumers,
// relays, effect runners or inboxes. The answers are those of oncepost's own commands.
//
//	go http.ListenAndServe(":9090", health.Handler(ctx, worker, publisher, runner))
//
// /healthz is for liveness. It is 200 for as long as the process can answer, since
// a restart mends neither an outage nor a bad message.
//
// /readyz is 503 while PostgreSQL or Kafka is down, the schema's version is wrong, a
// part's Run is not running, or the program is stopping. A paused or stalled partition
// is a line in an answer that stays 200, so it holds up no deploy, which may be its cure:
//
//	postgresql: ok
//	kafka: ok
//	consumer billing: orders/3 is paused (failures): 100 records in a row have failed; it goes on when a probe succeeds; ...
//
// Neither needs a login, so they quote no message, no handler's error and no password.
// For each partition's state as a value, see the consumer's Partitions method.
//
// This package links no Kafka client.
package health
