// Package pages is the console's HTML. It reads through [view.View] and repairs through
// [repair.Runner], as the API does, so roles are checked there; here they only decide what is offered.
//
// A page is a function from a request to the data of one template. Its template defines "content",
// which live.js keeps up to date, and may define "heading" and "forms", which it leaves alone.
package pages

import (
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/oncepost/oncepost/console/internal/access"
	"github.com/oncepost/oncepost/console/internal/params"
	"github.com/oncepost/oncepost/console/internal/repair"
	"github.com/oncepost/oncepost/console/internal/view"
)

// Config is what the pages are built on.
type Config struct {
	Views   *view.Source
	Repairs *repair.Runner
	Gate    *access.Gate
	Logger  *slog.Logger
}

type server struct {
	Config
	templates templateSet
	assets    assetSet
}

// liveInterval is how often a page that shows the present is fetched again.
const liveInterval = 5 * time.Second

// New returns the handler of every path outside the API, for viewers who are signed in or not.
func New(config Config) (http.Handler, error) {
	s := &server{Config: config}
	var err error
	if s.assets, err = loadAssets(); err != nil {
		return nil, err
	}
	if s.templates, err = parseTemplates(); err != nil {
		return nil, err
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /assets/{name}", s.assets.serve)
	mux.HandleFunc("GET /login", s.showSignIn)
	mux.HandleFunc("POST /login", s.signIn)
	mux.HandleFunc("POST /logout", s.signOut)
	for pattern, build := range map[string]builder{
		"GET /{$}":                   overviewPage,
		"GET /search":                searchPage,
		"GET /story":                 keyStoryPage,
		"GET /message":               messagePage,
		"GET /consumers":             consumersPage,
		"GET /consumer":              consumerPage,
		"GET /quarantine":            causesPage,
		"GET /quarantine/records":    recordsPage,
		"GET /quarantine/edits":      editsPage,
		"GET /quarantine/{id}":       recordPage,
		"GET /quarantine/{id}/value": recordValue,
		"GET /quarantine/{id}/edit":  editPage,
		"POST /quarantine/{id}/edit": s.planEdit,
		"GET /outbox":                outboxPage,
		"GET /outbox/events":         eventsPage,
		"GET /outbox/verify":         verifyPage,
		"GET /timers":                timersPage,
		"GET /timer":                 timerPage,
		"GET /timer/value":           timerValue,
		"GET /effects":               effectsPage,
		"GET /effect":                effectPage,
		"GET /effect/{part}":         effectPart,
		"GET /audit":                 auditPage,
		"GET /doctor":                doctorPage,
		"GET /erase":                 erasePage,
		"GET /plan/{kind}":           s.planPage,
		"POST /plan/{kind}":          s.planPage,
		"POST /start/{kind}":         s.start,
		"GET /repairs":               s.runsPage,
		"GET /repairs/{id}":          s.runPage,
		"/":                          missingPage,
	} {
		mux.Handle(pattern, s.signedIn(build))
	}
	return mux, nil
}

// request is an HTTP request with what every page needs of it.
type request struct {
	*http.Request
	viewer access.Viewer
	view   view.View
	// query has the exact bytes that the URL's values stand for: see [untyped].
	query url.Values
}

func (s *server) newRequest(r *http.Request) *request {
	viewer := access.ViewerOf(r)
	return &request{Request: r, viewer: viewer, view: s.Views.For(viewer), query: untypedValues(r.URL.Query())}
}

// decode ignores unknown names, since chat and ticket systems add their own to a link.
func (r *request) decode(query any) error { return params.DecodeKnown(r.query, query) }

// page is the answer to a request.
type page struct {
	// Template is the file's name, and Section the path of the menu's current entry.
	Template, Section, Title string
	// Refresh is 0 for a page that stays as it is.
	Refresh time.Duration
	Data    any
	// Problem is shown in place of the content.
	Problem *access.Problem

	// status is 0 for 200 or the problem's.
	status int
	// instead answers in place of a template, with a redirect or a download.
	instead http.Handler
}

// builder returns its page even with an error, so that the heading and the filters stay.
type builder func(*request) (page, error)

func redirect(to string) page { return page{instead: http.RedirectHandler(to, http.StatusSeeOther)} }

func missingPage(*request) (page, error) {
	return page{Title: "No such page"}, access.Problemf(http.StatusNotFound, "the console has no page at this address; search above, or choose from the menu")
}

func (s *server) signedIn(build builder) http.HandlerFunc {
	return func(w http.ResponseWriter, httpRequest *http.Request) {
		r := s.newRequest(httpRequest)
		if !r.viewer.SignedIn() {
			s.sendToSignIn(w, r)
			return
		}
		p, err := build(r)
		if err != nil {
			p.Problem = access.Explain(r.viewer, err)
			if p.Problem.Status < http.StatusInternalServerError {
				p.Refresh = 0 // asking again would not help
			} else if r.Context().Err() == nil {
				s.Logger.WarnContext(r.Context(), "a page of the console failed", "page", strings.TrimPrefix(r.Pattern, "GET "), "error", err)
			}
		} else if p.instead != nil {
			p.instead.ServeHTTP(w, httpRequest)
			return
		}
		s.render(w, r, p)
	}
}
