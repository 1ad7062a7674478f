package access

import (
	"log/slog"
	"net/http"
	"net/url"
	"strings"

	"github.com/oncepost/oncepost/internal/tokenfile"
)

// Mode is how people get in.
type Mode int

// The modes.
const (
	// ByToken takes a bearer token, or a session that began with one.
	ByToken Mode = iota
	// ByLink takes a session that began with a one-time link.
	ByLink
	// ByService asks the service that mounts the console.
	ByService
)

const (
	// MaxBody has room for a record of 10 MB that a form has escaped. Only a repairer may send so much.
	MaxBody = 32 << 20
	// maxSmallBody is for everybody else, who sends at most a token or a topic's name.
	maxSmallBody = 64 << 10

	contentSecurityPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; font-src 'self'; connect-src 'self'; " +
		"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)

// GateConfig has one of Tokens, Authenticate and OnLink. With none, nobody gets in.
type GateConfig struct {
	Tokens       Tokens
	Authenticate func(*http.Request) Viewer
	OnLink       func(path string)
	// Prefix is from [CleanPrefix].
	Prefix      string
	CrossOrigin *http.CrossOriginProtection
	Logger      *slog.Logger
}

// Gate stands before every route.
type Gate struct {
	config   GateConfig
	sessions sessions
	link     loginLink
}

// NewGate offers no link yet.
func NewGate(config GateConfig) *Gate { return &Gate{config: config} }

// Mode says how people get in.
func (g *Gate) Mode() Mode {
	switch {
	case g.config.Authenticate != nil:
		return ByService
	case g.config.OnLink != nil:
		return ByLink
	}
	return ByToken
}

// Wrap sets the headers that confine a browser, refuses cross-origin writes, bounds the body, and
// notes the [Base] and the viewer. It lets nobody through too: each read and repair checks its role.
func (g *Gate) Wrap(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Security-Policy", contentSecurityPolicy)
		header.Set("Cache-Control", "no-store")
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("X-Frame-Options", "DENY")
		header.Set("Referrer-Policy", "same-origin")
		header.Set("Cross-Origin-Resource-Policy", "same-origin")
		if err := g.config.CrossOrigin.Check(r); err != nil {
			Problemf(http.StatusForbidden, "A page of another origin may not change anything here: %v.", err).ServeHTTP(w, r)
			return
		}
		viewer := g.identify(r)
		r = withViewer(unmount(r, g.config.Prefix), viewer)
		if r.URL.Path == "/" && !strings.HasSuffix(requestedPath(r), "/") && Base(r) != "" {
			// The session's cookie, and relative links, need the slash.
			target := url.URL{RawQuery: r.URL.RawQuery}
			http.Redirect(w, r, Base(r)+"/"+target.String(), http.StatusTemporaryRedirect)
			return
		}
		limit := int64(maxSmallBody)
		if viewer.Has(Repair) {
			limit = MaxBody
		}
		if r.Body == nil {
			r.Body = http.NoBody
		}
		r.Body = http.MaxBytesReader(w, r.Body, limit)
		next.ServeHTTP(w, r)
	})
}

func (g *Gate) identify(r *http.Request) Viewer {
	if g.Mode() == ByService {
		return g.config.Authenticate(r)
	}
	// A token that is not known does not fall back on the session. Other schemes may be a proxy's.
	if token := tokenfile.Bearer(r); token != "" {
		viewer, _ := g.config.Tokens.Holder(token)
		return viewer
	}
	return g.sessions.find(r)
}

// SignIn begins a session, given a token or the login link's code.
func (g *Gate) SignIn(w http.ResponseWriter, r *http.Request, secret string) error {
	var viewer Viewer
	refusal := "This console has no sign-in of its own."
	switch g.Mode() {
	case ByToken:
		viewer, _ = g.config.Tokens.Holder(secret)
		refusal = "This console does not know that token. Give the token itself, not its hash."
	case ByLink:
		viewer = g.link.redeem(secret)
		refusal = "That link has been used or has expired. Open the latest one that the console has printed."
	}
	if !viewer.SignedIn() {
		g.config.Logger.WarnContext(r.Context(), "console sign-in refused", "address", r.RemoteAddr)
		return Problemf(http.StatusUnauthorized, "%s", refusal)
	}
	g.config.Logger.InfoContext(r.Context(), "console sign-in", "name", viewer.Name, "address", r.RemoteAddr)
	g.sessions.begin(w, r, viewer)
	return nil
}

// SignOut ends the session, so that a copy of its cookie is worthless too.
func (g *Gate) SignOut(w http.ResponseWriter, r *http.Request) { g.sessions.end(w, r) }

// OfferLink gives out a new login link, unless the last is still good.
func (g *Gate) OfferLink() {
	if g.Mode() != ByLink {
		return
	}
	if code, isNew := g.link.issue(); isNew {
		g.config.OnLink(g.config.Prefix + "/login?code=" + code)
	}
}
