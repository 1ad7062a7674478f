package access

import (
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

const (
	sessionLifetime = 12 * time.Hour
	// sessionsPerName bounds memory, and lets no token push out another's sessions.
	sessionsPerName = 100
	linkLifetime    = time.Hour
	// linkViewerName is the audit trail's actor when there are no tokens to name.
	linkViewerName = "login link"
)

// sessions are kept in memory by the hashes of their IDs, so a restart ends them.
type sessions struct {
	mu     sync.Mutex
	byHash map[[sha256.Size]byte]session
	// byName has each viewer's hashes, oldest first.
	byName map[string][][sha256.Size]byte
}

type session struct {
	viewer  Viewer
	expires time.Time
}

// cookieName differs by port, which browsers ignore, so that two consoles on one host keep their sessions apart.
func cookieName(r *http.Request) string {
	_, port, _ := net.SplitHostPort(r.Host)
	if _, err := strconv.ParseUint(port, 10, 16); err != nil {
		return "oncepost_session"
	}
	return "oncepost_session_" + port
}

func sessionCookie(r *http.Request, id string, maxAge int) *http.Cookie {
	return &http.Cookie{
		Name: cookieName(r), Value: id, Path: Base(r) + "/", MaxAge: maxAge, HttpOnly: true,
		// Lax, so that a link in a ticket opens signed in.
		SameSite: http.SameSiteLaxMode,
		// Anyone can send these headers, but they only make the cookie stricter.
		Secure: r.TLS != nil || strings.HasPrefix(strings.ToLower(r.Header.Get("X-Forwarded-Proto")), "https") ||
			strings.HasPrefix(r.Header.Get("Origin"), "https://"),
	}
}

func (s *sessions) begin(w http.ResponseWriter, r *http.Request, viewer Viewer) {
	id := rand.Text()
	hash := sha256.Sum256([]byte(id))
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byHash == nil {
		s.byHash, s.byName = map[[sha256.Size]byte]session{}, map[string][][sha256.Size]byte{}
	}
	own := s.byName[viewer.Name]
	if own = append(own, hash); len(own) > sessionsPerName {
		delete(s.byHash, own[0])
		own = slices.Delete(own, 0, 1)
	}
	s.byHash[hash], s.byName[viewer.Name] = session{viewer, time.Now().Add(sessionLifetime)}, own
	http.SetCookie(w, sessionCookie(r, id, int(sessionLifetime.Seconds())))
}

func (s *sessions) find(r *http.Request) Viewer {
	s.mu.Lock()
	defer s.mu.Unlock()
	// A console under a shorter prefix sends a cookie of the same name.
	for _, cookie := range r.CookiesNamed(cookieName(r)) {
		if found := s.byHash[sha256.Sum256([]byte(cookie.Value))]; time.Now().Before(found.expires) {
			return found.viewer
		}
	}
	return Viewer{}
}

func (s *sessions) end(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, cookie := range r.CookiesNamed(cookieName(r)) {
		delete(s.byHash, sha256.Sum256([]byte(cookie.Value)))
	}
	http.SetCookie(w, sessionCookie(r, "", -1))
}

// loginLink is the one code that is good at a time.
type loginLink struct {
	mu      sync.Mutex
	code    string
	expires time.Time
}

func (l *loginLink) issue() (code string, isNew bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if isNew = !time.Now().Before(l.expires); isNew {
		l.code, l.expires = rand.Text(), time.Now().Add(linkLifetime)
	}
	return l.code, isNew
}

func (l *loginLink) redeem(code string) Viewer {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !time.Now().Before(l.expires) || subtle.ConstantTimeCompare([]byte(strings.TrimSpace(code)), []byte(l.code)) != 1 {
		return Viewer{}
	}
	l.expires = time.Time{}
	return Viewer{Name: linkViewerName, Roles: Roles}
}
