package pages

import (
	"cmp"
	"html/template"
	"io"
	"io/fs"
	"net/http"
	"path"
	"strings"

	"github.com/oncepost/oncepost/console/internal/access"
)

// templateSet has each page's template, with the layout and the shared parts, by its file's name.
type templateSet map[string]*template.Template

func parseTemplates() (templateSet, error) {
	// The functions are bound again for each request.
	shared, err := template.New("").Funcs(formatFuncs).Funcs(new(server).requestFuncs(new(request))).ParseFS(files, "templates/shared/*.html")
	if err != nil {
		return nil, err
	}
	names, err := fs.Glob(files, "templates/*.html")
	if err != nil {
		return nil, err
	}
	set := templateSet{"": shared}
	for _, name := range names {
		t, err := shared.Clone()
		if err == nil {
			t, err = t.ParseFS(files, name)
		}
		if err != nil {
			return nil, err
		}
		set[strings.TrimSuffix(path.Base(name), ".html")] = t
	}
	return set, nil
}

// filterField is a text field of a list's filters.
type filterField struct{ Name, Label, Example, Value string }

// requestFuncs are the template functions that depend on who asks, and under which prefix.
func (s *server) requestFuncs(r *request) template.FuncMap {
	return template.FuncMap{
		"link":     r.link,
		"filtered": r.filtered,
		"menu":     r.menu,
		"asset":    func(name string) string { return r.link("/assets/"+name, "v", s.assets[name]) },
		"param":    func(name string) string { return r.query.Get(name) },
		"path":     func() string { return r.URL.Path },
		"isFiltered": func() bool {
			return len(r.filters()) > 0
		},
		"filter": func(name, label, example string) filterField {
			return filterField{Name: name, Label: label, Example: example, Value: typed(r.query.Get(name))}
		},
		"viewer":     func() access.Viewer { return r.viewer },
		"can":        func(role access.Role) bool { return r.viewer.Has(role) },
		"canSignOut": func() bool { return s.Gate.Mode() != access.ByService },
		"hasKafka":   func() bool { return r.view.HasKafka() },
	}
}

func (s *server) render(w http.ResponseWriter, r *request, p page) {
	var html strings.Builder
	t, err := s.templates[p.Template].Clone()
	if err == nil {
		err = t.Funcs(s.requestFuncs(r)).ExecuteTemplate(&html, "layout", p)
	}
	if err != nil {
		s.Logger.ErrorContext(r.Context(), "a page of the console could not be drawn", "template", p.Template, "error", err)
		http.Error(w, "This page could not be drawn. The console's log has the cause.", http.StatusInternalServerError)
		return
	}
	if p.Problem != nil {
		p.status = p.Problem.Status
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(cmp.Or(p.status, http.StatusOK))
	// This covers the whole page, so that no template can forget a name or an error that came from outside.
	_, _ = io.WriteString(w, escapeUnprintable(html.String()))
}
