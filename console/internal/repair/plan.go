package repair

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/oncepost/oncepost/console/internal/access"
	"github.com/oncepost/oncepost/console/internal/backend"
	"github.com/oncepost/oncepost/internal/admin"
	"github.com/oncepost/oncepost/internal/prose"
	"github.com/oncepost/oncepost/internal/reportjson"
)

const (
	// planLifetime must be below the runs' retention, or a token could outlive the row that stops its repeat.
	planLifetime = time.Hour
	// planTimeout is long because some plans read a whole table, or a whole topic.
	planTimeout = 5 * time.Minute
)

// Plan is what a repair would do.
type Plan struct {
	Kind    Kind   `json:"kind"`
	Summary string `json:"summary"`
	Notes   []Note `json:"notes"`
	// Destructive says that it deletes, skips or repeats something, and Idle that there is nothing to do.
	Destructive bool `json:"destructive"`
	Idle        bool `json:"idle"`
	// Count is how many things it would change, or 0 if that is not known.
	Count int64 `json:"count"`
	// Token confirms this plan and no other.
	Token string `json:"plan"`

	// basis must be the same when the plan is confirmed. If it is nil, the summary and the notes must.
	basis any
}

// Note is a sentence or two of a plan. A warning is about something lost, skipped or repeated.
type Note struct {
	Text    string `json:"text"`
	Warning bool   `json:"warning"`
}

func (p *Plan) notef(format string, args ...any) {
	p.Notes = append(p.Notes, Note{Text: fmt.Sprintf(format, args...)})
}

func (p *Plan) warnf(format string, args ...any) {
	p.Notes = append(p.Notes, Note{Text: fmt.Sprintf(format, args...), Warning: true})
}

// capitals are how the admin's own notes mark a risk.
var capitals = regexp.MustCompile(`\b[A-Z]{3,}\b`)

func (p *Plan) addAdminNotes(notes []string) {
	for _, note := range notes {
		p.Notes = append(p.Notes, Note{Text: note, Warning: capitals.MatchString(note)})
	}
}

// pins are what the first planning fixes, so that the second has the same scope on a live system.
type pins struct {
	// At is the "now" of times ago.
	At time.Time `json:"at"`
	// Last is the highest ID among the records or events, or for effects and an erase the latest time, in microseconds.
	Last int64 `json:"last,omitzero"`
	// Offsets are where each partition goes.
	Offsets map[int32]int64 `json:"offsets,omitempty"`
}

// token needs no signature: whoever may confirm a plan may also make any other.
type token struct {
	Run    string `json:"run"`
	Digest []byte `json:"digest"`
	Pins   pins   `json:"pins"`
}

func parseToken(text string) (t token, err error) {
	decoded, err := base64.RawURLEncoding.DecodeString(text)
	if err != nil || json.Unmarshal(decoded, &t) != nil || !runID.MatchString(t.Run) {
		return t, badRequestf("plan is not a token that a plan gave; make the plan again.")
	}
	return t, nil
}

func digestOf(values ...any) ([]byte, error) {
	encoded, err := reportjson.Marshal(values)
	digest := sha256.Sum256(encoded)
	return digest[:16], err
}

// planning is what a repair's plan step works with.
type planning struct {
	backend *backend.Backend
	// admin asks only PostgreSQL, until withKafka is called. The run gets the same one.
	admin  *admin.Admin
	viewer access.Viewer
	pins   pins
	// starting says that the plan is to be carried out, not shown.
	starting bool
}

// withKafka fails promptly if the brokers are down.
func (p *planning) withKafka(ctx context.Context) (err error) {
	if p.admin, err = p.backend.WithKafka(ctx); err != nil {
		return access.Problemf(http.StatusServiceUnavailable, "This needs Kafka: %s", prose.Explain(err))
	}
	return nil
}

// withKafkaIfNeeded is for a plan that needs Kafka only in some cases, and so must not always fail while that is down.
func withKafkaIfNeeded[AdminPlan any](ctx context.Context, p *planning, makePlan func() (AdminPlan, error)) (AdminPlan, error) {
	plan, err := makePlan()
	if !errors.Is(err, admin.ErrNoKafka) {
		return plan, err
	}
	if err := p.withKafka(ctx); err != nil {
		return plan, err
	}
	return makePlan()
}

// Plan changes nothing.
func (r *Runner) Plan(ctx context.Context, viewer access.Viewer, request Request) (Plan, error) {
	if err := viewer.Require(request.Kind().Roles()...); err != nil {
		return Plan{}, err
	}
	p := &planning{backend: r.backend, admin: r.backend.Admin, viewer: viewer, pins: pins{At: time.Now()}}
	ready, digest, err := p.prepare(ctx, request)
	if err != nil {
		return Plan{}, err
	}
	encoded, err := json.Marshal(token{Run: rand.Text(), Digest: digest, Pins: p.pins})
	ready.Kind, ready.Token = request.Kind(), base64.RawURLEncoding.EncodeToString(encoded)
	return ready.Plan, err
}

func (p *planning) prepare(ctx context.Context, request Request) (ready prepared, digest []byte, err error) {
	ctx, cancel := context.WithTimeout(ctx, planTimeout)
	defer cancel()
	if ready, err = request.definition.prepare(ctx, p, request.arguments); err != nil {
		return ready, nil, err
	}
	if ready.basis == nil {
		ready.basis = []any{ready.Summary, ready.Notes}
	}
	digest, err = digestOf(request.Kind(), request.arguments, ready.basis)
	return ready, digest, err
}
