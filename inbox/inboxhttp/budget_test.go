package inboxhttp_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/inbox"
	"github.com/oncepost/oncepost/inbox/inboxhttp"
	"github.com/oncepost/oncepost/internal/harness/testenv"
)

var largeBody = `{"note":"` + strings.Repeat("a", 1_000_000) + `"}`

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(into []byte) (int, error) { return f(into) }

func TestLargeBodiesShareOneBudgetAndSmallOnesPassThem(t *testing.T) {
	t.Parallel()
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	_, _ = io.WriteString(packer, largeBody)
	require.NoError(t, packer.Close())

	for encoding, body := range map[string]string{"identity": largeBody, "gzip": packed.String()} {
		t.Run(encoding, func(t *testing.T) {
			t.Parallel()
			const requests = 100
			s := newShop(t)
			var holding, refused, read atomic.Int64
			hold, letGo := context.WithCancel(t.Context())
			defer letGo()
			route := s.middleware().HandleOperation(func(r *http.Request, body []byte) (inboxhttp.Operation, error) {
				if len(body) == len(largeBody) {
					holding.Add(1)
					<-hold.Done()
				}
				key, err := inboxhttp.Key(r)
				return inboxhttp.Operation{Key: key, Run: func(ctx context.Context, tx pgx.Tx) (inbox.Result, error) {
					_, err := tx.Exec(ctx, `insert into orders default values`)
					return inbox.Result{}, err
				}}, err
			})
			var clients sync.WaitGroup
			for i := range requests {
				r := order(fmt.Sprint(i), body, header("Content-Encoding", encoding))
				sent := r.Body
				r.Body = io.NopCloser(readerFunc(func(into []byte) (int, error) {
					n, err := sent.Read(into)
					if refused.Load() == 0 { // a refusal makes room for more
						read.Add(int64(n))
					}
					return n, err
				}))
				clients.Go(func() {
					if w := send(route, r); w.Code == http.StatusServiceUnavailable && w.Header().Get("Retry-After") != "" {
						refused.Add(1)
					}
				})
			}
			testenv.Eventually(t, "each request is held or refused", func() bool { return holding.Load()+refused.Load() == requests })
			require.LessOrEqual(t, holding.Load(), int64(16))
			require.Less(t, read.Load(), int64(64<<20))
			expect(t, http.StatusCreated, route, order("small", `{}`))

			letGo()
			clients.Wait()
			expect(t, http.StatusCreated, route, order("later", body, header("Content-Encoding", encoding)))
			applied := requests - int(refused.Load()) + 2
			s.requireState(applied, applied)
		})
	}
}

func TestUploadsThatStallKeepNoOtherOut(t *testing.T) {
	t.Parallel()
	route := newShop(t).middleware().Handle(placeOrder)
	var stalled, clients sync.WaitGroup
	ctx, hangUp := context.WithCancel(t.Context())
	for i := range 100 {
		stalled.Add(1)
		r := order(fmt.Sprint(i), largeBody)
		r.Body = io.NopCloser(io.MultiReader(strings.NewReader(largeBody[:20_000]), readerFunc(func([]byte) (int, error) {
			stalled.Done()
			<-ctx.Done()
			return 0, io.ErrUnexpectedEOF
		})))
		clients.Go(func() { send(route, r) })
	}
	defer clients.Wait()
	defer hangUp()
	stalled.Wait()
	expect(t, http.StatusCreated, route, order("whole", largeBody))
}

// slowClient reads a large answer only once resume is closed.
type slowClient struct {
	*httptest.ResponseRecorder
	answered chan<- int
	resume   <-chan struct{}
}

func (c slowClient) Write(body []byte) (int, error) {
	if c.answered <- c.Code; len(body) >= len(largeBody) {
		<-c.resume
	}
	return len(body), nil
}

func TestLargeAnswersThatAreReadSlowlyShareOneBudget(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	route := s.middleware().Handle(func(w http.ResponseWriter, r *http.Request, tx pgx.Tx) error {
		if r.Header.Get("Idempotency-Key") == "large" {
			_, _ = io.WriteString(w, largeBody)
		}
		return placeOrder(w, r, tx)
	})
	first := expect(t, http.StatusCreated, route, order("large", `{}`))
	ctx, resume := context.WithCancel(t.Context())
	defer resume()
	var clients sync.WaitGroup
	answered, statuses := make(chan int), map[int]int{}
	for range 40 {
		clients.Go(func() {
			route.ServeHTTP(slowClient{httptest.NewRecorder(), answered, ctx.Done()}, order("large", `{}`))
		})
		statuses[<-answered]++
	}
	require.Equal(t, map[int]int{http.StatusOK: 33, http.StatusServiceUnavailable: 7}, statuses)
	expect(t, http.StatusCreated, route, order("small", `{}`))

	resume()
	clients.Wait()
	require.Equal(t, first.Body.String(), expect(t, http.StatusOK, route, order("large", `{}`)).Body.String())
	s.requireState(2, 2)
}
