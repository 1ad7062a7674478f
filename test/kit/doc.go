// Package kit tests your handlers. It runs the real consumer on your test
// database and a Kafka in the test's own process, so it needs no broker and no
// build tag.
//
// [Kit.Deliver] hands the consumer some records and returns what came of them:
//
//	k := kit.New(t, pool, config)
//	result := k.Deliver(&kgo.Record{Value: []byte(`{"id": "o-1", "total": 30}`)})
//	require.Equal(t, "InvoiceRaised", result.Events[0].Type)
//
// [Kit.Advance] moves the clock, so that a 15-minute timer fires at once:
//
//	result = k.Advance(15 * time.Minute)
//
// [Kit.Serve] and [Kit.Send] do the same for HTTP requests, and [Kit.Do] for other
// calls of an inbox. [Kit.RunEffects] carries out effects, and [NewProvider] is a
// payment provider that fails on cue.
//
// [Kit.Withstand] puts all of these through repeats, races, crashes, a failure at each
// statement and lost replies, and checks your invariant after each.
package kit
