package pages

import (
	"net/http"
	"strings"

	"github.com/oncepost/oncepost/console/internal/access"
)

type signInForm struct {
	ByToken, ByLink bool
	// Next is the page that was asked for, such as a story from a ticket.
	Next    string
	Refusal *access.Problem
}

func (s *server) sendToSignIn(w http.ResponseWriter, r *request) {
	next := ""
	if r.Method == http.MethodGet && r.URL.RequestURI() != "/" {
		next = r.URL.RequestURI()
	}
	if s.Gate.Mode() == access.ByService {
		s.renderSignIn(w, r, http.StatusUnauthorized, signInForm{})
		return
	}
	http.Redirect(w, r.Request, r.link("/login", "next", next), http.StatusSeeOther)
}

func (s *server) showSignIn(w http.ResponseWriter, httpRequest *http.Request) {
	r := s.newRequest(httpRequest)
	next := r.query.Get("next")
	switch code := r.query.Get("code"); {
	case r.viewer.SignedIn():
		http.Redirect(w, httpRequest, access.ReturnPath(httpRequest, next), http.StatusSeeOther)
	case code != "" && s.Gate.Mode() == access.ByLink:
		s.trySignIn(w, r, code, next)
	default:
		s.renderSignIn(w, r, http.StatusOK, signInForm{Next: next})
	}
}

func (s *server) signIn(w http.ResponseWriter, r *http.Request) {
	secret := strings.TrimSpace(r.PostFormValue("token"))
	if _, code, isLink := strings.Cut(secret, "/login?code="); isLink {
		secret = code
	}
	s.trySignIn(w, s.newRequest(r), secret, r.PostFormValue("next"))
}

func (s *server) trySignIn(w http.ResponseWriter, r *request, secret, next string) {
	if err := s.Gate.SignIn(w, r.Request, secret); err != nil {
		refusal := access.Explain(r.viewer, err)
		s.renderSignIn(w, r, refusal.Status, signInForm{Next: next, Refusal: refusal})
		return
	}
	http.Redirect(w, r.Request, access.ReturnPath(r.Request, next), http.StatusSeeOther)
}

func (s *server) renderSignIn(w http.ResponseWriter, r *request, status int, form signInForm) {
	form.ByToken, form.ByLink = s.Gate.Mode() == access.ByToken, s.Gate.Mode() == access.ByLink
	if form.ByLink {
		s.Gate.OfferLink()
	}
	s.render(w, r, page{Template: "signin", Title: "Sign in", Data: form, status: status})
}

func (s *server) signOut(w http.ResponseWriter, r *http.Request) {
	s.Gate.SignOut(w, r)
	http.Redirect(w, r, access.Base(r)+"/login", http.StatusSeeOther)
}
