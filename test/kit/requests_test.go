package kit_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/inbox"
	"github.com/oncepost/oncepost/test/kit"
)

// billOnce bills the customer 30 under the key.
func billOnce(ctx context.Context, pool *pgxpool.Pool, key, customer string) inbox.Report {
	box, err := inbox.New(pool, inbox.Config{Consumer: "api"})
	if err != nil {
		return inbox.Report{Cause: err}
	}
	return box.Do(ctx, inbox.Identity{ID: key}, nil, func(ctx context.Context, tx pgx.Tx) (inbox.Result, error) {
		_, err := tx.Exec(ctx, addInvoice, customer, 30)
		return inbox.Result{Value: []byte("billed")}, err
	})
}

func answer(w http.ResponseWriter, report inbox.Report) {
	if report.Cause != nil {
		w.WriteHeader(http.StatusServiceUnavailable)
	}
}

// faultsOf gives the faults that an error of Withstand names.
func faultsOf(t *testing.T, err error) (faults []string) {
	require.Error(t, err)
	for finding := range strings.Lines(err.Error()) {
		fault, _, _ := strings.Cut(strings.TrimPrefix(finding, "with "), ": ")
		faults = append(faults, fault)
	}
	return faults
}

func TestKitCatchesEachWayOfBreakingARequest(t *testing.T) {
	t.Parallel()
	// Each serves the key, which is also the customer, and has a memory that a restart wipes.
	type serve func(w http.ResponseWriter, ctx context.Context, pool *pgxpool.Pool, memory *sync.Map, key string)
	for name, c := range map[string]struct {
		serve          serve
		caught, passes string
	}{
		"keys kept in memory": {
			serve: func(w http.ResponseWriter, ctx context.Context, pool *pgxpool.Pool, memory *sync.Map, key string) {
				id, _ := memory.LoadOrStore(key, rand.Text())
				answer(w, billOnce(ctx, pool, id.(string), key))
			},
			caught: "each request sent again after a restart", passes: "each answer lost, and the request sent again",
		},
		"a check before the transaction": {
			serve: func(w http.ResponseWriter, ctx context.Context, pool *pgxpool.Pool, _ *sync.Map, key string) {
				var billed bool
				if err := pool.QueryRow(ctx, `select exists (select from invoice where customer = $1)`, key).Scan(&billed); err != nil || billed {
					answer(w, inbox.Report{Cause: err})
					return
				}
				answer(w, billOnce(ctx, pool, rand.Text(), key))
			},
			caught: "each request sent to two replicas at once", passes: "each request sent again after a restart",
		},
		"an answer that is not the stored one": {
			serve: func(w http.ResponseWriter, ctx context.Context, pool *pgxpool.Pool, _ *sync.Map, key string) {
				answer(w, billOnce(ctx, pool, key, key))
				fmt.Fprint(w, rand.Text())
			},
			caught: "each answer lost, and the request sent again", passes: "a crash just after a request's COMMIT 1",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			pool, _ := setUp(t)
			k := kit.NewWithoutConsumer(t, pool, "")
			k.Serve(func(pool *pgxpool.Pool) (http.Handler, error) {
				var memory sync.Map
				return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
					c.serve(w, r.Context(), pool, &memory, r.Header.Get("Idempotency-Key"))
				}), nil
			})

			faults := faultsOf(t, k.Withstand(func(unique string) kit.Trial {
				return kit.Trial{Requests: []*http.Request{post(unique, unique, 30)}, Invariant: func(kit.Result) error { return checkBilled(pool, unique, 30) }}
			}))

			require.Contains(t, faults, c.caught)
			require.NotContains(t, faults, c.passes)
			require.NotContains(t, faults, "no fault")
		})
	}
}

func TestOnlyACrashLosesWhatIsDoneAfterTheCommit(t *testing.T) {
	t.Parallel()
	pool, _ := setUp(t)
	var mails atomic.Int64

	err := kit.NewWithoutConsumer(t, pool, "").Withstand(func(unique string) kit.Trial {
		return kit.Trial{
			Operations: []kit.Operation{func(ctx context.Context, pool *pgxpool.Pool) inbox.Report {
				report := billOnce(ctx, pool, unique, unique)
				if report.Outcome == inbox.Applied {
					mails.Add(1) // the bug: it should be an effect
				}
				return report
			}},
			Invariant: func(kit.Result) error {
				if sent := mails.Swap(0); sent != 1 {
					return fmt.Errorf("%d mails", sent)
				}
				return checkBilled(pool, unique, 30)
			},
		}
	})

	require.EqualError(t, err, "with a crash just after a request's COMMIT 1: 0 mails")
}

func TestKitFaultsAClaimInTheUsersOwnTransaction(t *testing.T) {
	t.Parallel()
	pool, _ := setUp(t)
	box, err := inbox.New(nil, inbox.Config{Consumer: "api", Schema: "other"})
	require.NoError(t, err)

	err = kit.NewWithoutConsumer(t, pool, "other").Withstand(func(unique string) kit.Trial {
		return kit.Trial{
			Operations: []kit.Operation{func(ctx context.Context, faulty *pgxpool.Pool) inbox.Report {
				err := pgx.BeginFunc(ctx, faulty, func(tx pgx.Tx) error {
					claim, err := box.Claim(ctx, tx, inbox.Identity{ID: unique}, nil)
					if err == nil && claim.New {
						_, err = faulty.Exec(ctx, addInvoice, unique, 30) // the bug: not in tx
					}
					return err
				})
				if err != nil {
					return inbox.Report{Outcome: inbox.Unknown, Cause: err}
				}
				return inbox.Report{Outcome: inbox.Applied}
			}},
			Invariant: func(kit.Result) error { return checkBilled(pool, unique, 30) },
		}
	})

	require.Equal(t, []string{`the connection lost before a request's statement 4, "commit"`, `a crash before a request's statement 4, "commit"`}, faultsOf(t, err))
}

func TestARequestsTimerReachesTheConsumerOnceThroughEachFault(t *testing.T) {
	t.Parallel()
	pool, events := setUp(t)
	k := kit.New(t, pool, billing(events))
	k.Serve(api(func(_ http.ResponseWriter, r *http.Request, tx pgx.Tx) error {
		return events.Schedule(r.Context(), tx, orderIn(time.Hour, r.Header.Get("Idempotency-Key"), 30))
	}))

	require.NoError(t, k.Withstand(func(unique string) kit.Trial {
		return kit.Trial{Requests: []*http.Request{post(unique, unique, 30)}, Advance: time.Hour, Invariant: func(result kit.Result) error {
			if len(result.Receipts) != 2 || result.Answers[0].Status/100 != 2 {
				return fmt.Errorf("%+v", result)
			}
			return checkBilled(pool, unique, 30)
		}}
	}))
}

func TestKitSaysWhyARequestTrialShowsNothing(t *testing.T) {
	t.Parallel()
	pool, _ := setUp(t)
	k := kit.NewWithoutConsumer(t, pool, "")
	sending := func(key string) func(string) kit.Trial {
		return func(string) kit.Trial {
			return kit.Trial{Requests: []*http.Request{post(key, "ada", 30)}, Invariant: func(kit.Result) error { return nil }}
		}
	}

	require.ErrorContains(t, k.Withstand(sending("k")), "call Serve first")
	require.ErrorContains(t, k.Withstand(billedOnce(t, pool)), "make the kit with New")
	k.Serve(api(raiseInvoice))
	require.Regexp(t, "shows nothing.+Status:400", k.Withstand(sending("")))
	require.ErrorContains(t, k.Withstand(sending("always-the-same")), "with a new key")
	k.Serve(api(func(http.ResponseWriter, *http.Request, pgx.Tx) error { return errors.New("a bug") }))
	require.ErrorContains(t, k.Withstand(sending("k")), "with no fault: request 1, POST /invoices: it had no final answer after 5 tries; the last got 500")
}
