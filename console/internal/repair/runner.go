package repair

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/base32"
	"errors"
	"log/slog"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/oncepost/oncepost/console/internal/access"
	"github.com/oncepost/oncepost/console/internal/backend"
	"github.com/oncepost/oncepost/internal/admin"
	repairstore "github.com/oncepost/oncepost/internal/store/repair"
)

const (
	maxReason = 2000
	// A console runs so many at once. Checks are apart, so that readers cannot keep repairers waiting.
	maxRepairs, maxChecks = 8, 2
	// roomPatience is how long a submission waits for one of those to end.
	roomPatience = 5 * time.Second
)

// runID is the form of [rand.Text].
var runID = regexp.MustCompile(`^[A-Z2-7]{26}$`)

var errStopping = errors.New("the console was stopped")

// Runner plans repairs, and runs each on a goroutine that outlives its request.
type Runner struct {
	backend *backend.Backend
	store   *repairstore.Store
	logger  *slog.Logger

	repairs, checks chan struct{}
	interrupted     context.Context
	interrupt       context.CancelCauseFunc

	mu       sync.Mutex
	stopping bool
	working  sync.WaitGroup
}

// NewRunner does no I/O.
func NewRunner(b *backend.Backend, logger *slog.Logger) *Runner {
	r := &Runner{
		backend: b, store: repairstore.New(b.Pool, b.Schema), logger: logger,
		repairs: make(chan struct{}, maxRepairs), checks: make(chan struct{}, maxChecks),
	}
	r.interrupted, r.interrupt = context.WithCancelCause(context.Background())
	return r
}

// Submission is what comes with a request to carry it out.
type Submission struct {
	Reason string `json:"reason" doc:"Why, for the audit trail."`
	// Plan is a plan's token. Without one, the repair is planned and carried out in one step.
	Plan string `json:"plan" doc:"A plan's token. The repair then happens once, and only if it is still as that plan showed."`
	// IdempotencyKey makes a submission with no plan happen once.
	IdempotencyKey string `json:"-"`
}

// Start returns as soon as the repair is under way. If it was submitted before, it returns that run.
// It fails with 409, and changes nothing, if the plan is no longer as it was shown.
func (r *Runner) Start(ctx context.Context, viewer access.Viewer, request Request, submission Submission) (Run, error) {
	if err := viewer.Require(request.Kind().Roles()...); err != nil {
		return Run{}, err
	}
	claim, confirmed, err := claimOf(viewer, request, submission)
	if err != nil {
		return Run{}, err
	}
	if run, found, err := r.findClaim(ctx, claim); found || err != nil {
		return run, err
	}
	err = r.start(ctx, viewer, request, claim, confirmed)
	// Another submission may have come first, and be why this one's plan failed.
	if run, found, findErr := r.findClaim(ctx, claim); found || err == nil {
		return run, findErr
	}
	return Run{}, err
}

// claimOf names the run. The token that it returns has no digest if no plan was shown.
func claimOf(viewer access.Viewer, request Request, s Submission) (claim repairstore.Claim, t token, err error) {
	claim = repairstore.Claim{Kind: string(request.Kind()), Actor: viewer.Name, Reason: strings.TrimSpace(s.Reason)}
	t = token{Run: rand.Text(), Pins: pins{At: time.Now()}}
	switch {
	case claim.Reason == "" && !request.Kind().ChangesNothing():
		err = badRequestf("Give a reason, for the audit trail.")
	case len(claim.Reason) > maxReason:
		err = badRequestf("The reason is %d bytes long, over the limit of %d.", len(claim.Reason), maxReason)
	case s.Plan != "":
		t, err = parseToken(s.Plan)
	case s.IdempotencyKey != "":
		var digest []byte
		digest, err = digestOf([]byte(viewer.Name), []byte(s.IdempotencyKey))
		t.Run = base32.StdEncoding.WithPadding(base32.NoPadding).EncodeToString(digest)
	}
	if claim.ID = t.Run; err == nil {
		claim.Request, err = digestOf(request.Kind(), request.arguments)
	}
	return claim, t, err
}

func (r *Runner) findClaim(ctx context.Context, claim repairstore.Claim) (run Run, found bool, err error) {
	stored, found, err := r.store.Find(ctx, claim.ID)
	if found && !bytes.Equal(stored.Request, claim.Request) {
		return Run{}, true, access.Problemf(http.StatusConflict, "Nothing was changed: this plan or Idempotency-Key has been used for another request.")
	}
	return runOf(stored), found, err
}

// start does nothing if another submission has the claim.
func (r *Runner) start(ctx context.Context, viewer access.Viewer, request Request, claim repairstore.Claim, confirmed token) error {
	if time.Since(confirmed.Pins.At) > planLifetime {
		return access.Problemf(http.StatusConflict, "Nothing was changed: the plan is over an hour old. Make it again.")
	}
	p := &planning{backend: r.backend, admin: r.backend.Admin, viewer: viewer, pins: confirmed.Pins, starting: true}
	ready, digest, err := p.prepare(ctx, request)
	if err != nil {
		return err
	}
	if len(confirmed.Digest) > 0 && !bytes.Equal(digest, confirmed.Digest) {
		return errOutOfDate
	}
	release, err := r.takeRoom(ctx, request.Kind())
	if err != nil {
		return err
	}
	// A client that hangs up now must not leave a claim that nobody carries out.
	ctx = context.WithoutCancel(ctx)
	if first, err := r.store.Claim(ctx, claim); err != nil || !first {
		release()
		return err
	}
	j := &job{admin: p.admin, by: admin.By{Actor: claim.Actor, Reason: claim.Reason}, progress: repairstore.Progress{Total: ready.Count}}
	go func() {
		defer release()
		r.carryOut(ctx, claim, j, ready)
	}()
	return nil
}

var errOutOfDate = access.Problemf(http.StatusConflict, "Nothing was changed: things are no longer as the plan showed them. Look at the plan again.")

func (r *Runner) takeRoom(ctx context.Context, kind Kind) (release func(), err error) {
	room := r.repairs
	if kind.ChangesNothing() {
		room = r.checks
	}
	select {
	case room <- struct{}{}:
	case <-time.After(roomPatience):
		return nil, access.Problemf(http.StatusServiceUnavailable, "Nothing was changed: %d others are running. Try again when one has ended.", cap(room))
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.stopping {
		<-room
		return nil, access.Problemf(http.StatusServiceUnavailable, "Nothing was changed: the console is stopping.")
	}
	r.working.Add(1)
	return func() { <-room; r.working.Done() }, nil
}

// Shutdown refuses new repairs, and waits for those that run. When ctx ends it interrupts them,
// waits for that to be recorded, and returns ctx's error.
func (r *Runner) Shutdown(ctx context.Context) error {
	r.mu.Lock()
	r.stopping = true
	r.mu.Unlock()
	ended := make(chan struct{})
	go func() { r.working.Wait(); close(ended) }()
	select {
	case <-ended:
		r.interrupt(errStopping)
		return nil
	case <-ctx.Done():
		r.interrupt(errStopping)
		<-ended
		return ctx.Err()
	}
}
