package readiness

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/oncepost/oncepost/internal/safetext"
)

// maxNotes bounds one part's lines.
const maxNotes = 50

// Handler answers any path that ends in /healthz or /readyz.
type Handler struct {
	lifetime context.Context
	explain  func(error) string

	// These do not change after New.
	postgresql, kafka []*check[struct{}]
	subjects          []Subject

	mu        sync.Mutex
	databases map[*pgxpool.Pool]database
	notes     []*check[[]string]
}

// New does no I/O. When ctx ends, /readyz says "stopping" and the connections close.
// explain gives a server's error as one line with no password.
func New(ctx context.Context, explain func(error) string, parts ...Part) *Handler {
	h := &Handler{lifetime: ctx, explain: explain, databases: map[*pgxpool.Pool]database{}}
	for _, part := range parts {
		s := part.subject()
		if s.Pool == nil {
			panic("health: a part has no pool; make it with its package's New, and give that the pool")
		}
		if !slices.ContainsFunc(h.subjects, func(other Subject) bool { return other.Pool == s.Pool && other.Schema == s.Schema }) {
			db := h.database(s.Pool)
			h.postgresql = append(h.postgresql, serverCheck(func(ctx context.Context) error { return db.check(ctx, s.Schema) }))
		}
		if s.Kafka != nil {
			h.kafka = append(h.kafka, serverCheck(s.Kafka(ctx)))
		}
		h.subjects = append(h.subjects, s)
		h.AddNotes(part)
	}
	return h
}

func (h *Handler) database(like *pgxpool.Pool) database {
	h.mu.Lock()
	defer h.mu.Unlock()
	if _, open := h.databases[like]; !open {
		h.databases[like] = openDatabase(h.lifetime, like)
	}
	return h.databases[like]
}

// AddNotes reports on a part that was made after the handler, and whose servers it checks already.
func (h *Handler) AddNotes(part Part) {
	s := part.subject()
	if s.Notes == nil {
		return
	}
	db := h.database(s.Pool)
	if db.err != nil {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.notes = append(h.notes, &check[[]string]{ask: func(ctx context.Context) ([]string, error) {
		notes := s.Notes(ctx, db.pool)
		if more := len(notes) - maxNotes; more > 0 {
			notes = append(notes[:maxNotes], fmt.Sprintf("and %d more; run: %s", more, s.Schema.Command("status")))
		}
		for i, note := range notes {
			notes[i] = safetext.Escape(s.Name + ": " + note)
		}
		return notes, nil
	}})
}

func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	status, lines := http.StatusOK, []string{"ok"}
	switch endpoint := path.Base(r.URL.Path); {
	case endpoint != "healthz" && endpoint != "readyz":
		status, lines = http.StatusNotFound, []string{"ask for /healthz or /readyz"}
	case r.Method != http.MethodGet && r.Method != http.MethodHead:
		w.Header().Set("Allow", "GET, HEAD")
		status, lines = http.StatusMethodNotAllowed, []string{"use GET"}
	case endpoint == "readyz":
		var ready bool
		if ready, lines = h.readiness(r.Context()); !ready {
			status = http.StatusServiceUnavailable
		}
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(status)
	_, _ = io.WriteString(w, strings.Join(lines, "\n")+"\n")
}

// readiness gives a line for each kind of server, and then those of the parts.
func (h *Handler) readiness(ctx context.Context) (ready bool, lines []string) {
	if h.lifetime.Err() != nil {
		return false, []string{"stopping"}
	}
	patience, cancel := context.WithTimeout(ctx, checkTimeout+checkGrace)
	defer cancel()
	h.mu.Lock()
	notes := startAll(h.lifetime, patience, h.notes)
	h.mu.Unlock()
	servers := []struct {
		name    string
		answers []func() (struct{}, error)
	}{{"postgresql", startAll(h.lifetime, patience, h.postgresql)}, {"kafka", startAll(h.lifetime, patience, h.kafka)}}

	ready = true
	for _, server := range servers {
		var failures []string
		for _, answer := range server.answers {
			if _, err := answer(); err != nil {
				failures = append(failures, server.name+": down: "+h.explain(err))
			}
		}
		if len(failures) > 0 {
			ready, lines = false, append(lines, slices.Compact(failures)...)
		} else if len(server.answers) > 0 {
			lines = append(lines, server.name+": ok")
		}
	}
	for _, s := range h.subjects {
		if s.Running != nil && !s.Running() {
			ready, lines = false, append(lines, safetext.Escape(s.Name)+": not running")
		}
	}
	for _, answer := range notes {
		noted, _ := answer() // only a silent database delays them, and its line says so
		lines = append(lines, noted...)
	}
	return ready, lines
}

func startAll[T any](lifetime, patience context.Context, checks []*check[T]) (answers []func() (T, error)) {
	for _, c := range checks {
		answers = append(answers, c.start(lifetime, patience))
	}
	return answers
}
