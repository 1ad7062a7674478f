// Package pages is the console's HTML.
package pages

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"

	"github.com/oncepost/oncepost/console/internal/access"
	"github.com/oncepost/oncepost/console/internal/repair"
	"github.com/oncepost/oncepost/console/internal/view"
)

// Config is what the pages read and act through.
type Config struct {
	Views   *view.Source
	Repairs *repair.Runner
	Gate    *access.Gate
	Logger  *slog.Logger
	// Closed ends when the console shuts down.
	Closed context.Context
}

// New returns the handler of every path outside the API.
func New(config Config) (http.Handler, error) {
	mux := http.NewServeMux()
	signIn := func(w http.ResponseWriter, r *http.Request, secret string) {
		if err := config.Gate.SignIn(w, r, secret); err != nil {
			config.Gate.OfferLink()
			access.Explain(access.Viewer{}, err).ServeHTTP(w, r)
			return
		}
		http.Redirect(w, r, access.ReturnPath(r, r.FormValue("next")), http.StatusSeeOther)
	}
	mux.HandleFunc("GET /login", func(w http.ResponseWriter, r *http.Request) { signIn(w, r, r.FormValue("code")) })
	mux.HandleFunc("POST /login", func(w http.ResponseWriter, r *http.Request) { signIn(w, r, r.PostFormValue("token")) })
	mux.HandleFunc("POST /logout", config.Gate.SignOut)
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, r *http.Request) {
		viewer := access.ViewerOf(r)
		if err := viewer.Require(access.Read); err != nil {
			access.Explain(viewer, err).ServeHTTP(w, r)
			return
		}
		fmt.Fprintln(w, "Signed in.")
	})
	return mux, nil
}
