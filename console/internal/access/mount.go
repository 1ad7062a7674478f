package access

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"strings"
)

// CleanPrefix gives "/ops" for "ops/", and "" for "/". It escapes what a path must have escaped.
func CleanPrefix(written string) (string, error) {
	prefix := strings.TrimSuffix("/"+strings.Trim(strings.TrimSpace(written), "/"), "/")
	parsed, err := url.Parse(prefix)
	// A semicolon would end the cookie's path, and braces are a route's wildcard.
	if err != nil || strings.ContainsAny(prefix, "?#;{}") || prefix != "" && path.Clean(prefix) != prefix {
		return "", fmt.Errorf("%q is not a plain path, such as /ops/oncepost", written)
	}
	return parsed.EscapedPath(), nil
}

type baseKey struct{}

// Base is the path that the console is mounted under, escaped and with no slash at its end.
func Base(r *http.Request) string {
	base, _ := r.Context().Value(baseKey{}).(string)
	return base
}

// unmount takes the prefix off the path, unless [http.StripPrefix] or a proxy has, and notes it as the [Base].
func unmount(r *http.Request, prefix string) *http.Request {
	rest, base := r.URL.EscapedPath(), prefix
	if stripped := strippedPrefix(r); stripped != "" {
		if !strings.HasSuffix(prefix, stripped) { // else a proxy has taken off the rest
			base = stripped
		}
		// A router may have stripped only the start of the prefix.
		if remainder, longer := strings.CutPrefix(prefix, stripped+"/"); longer {
			rest, base = cutPrefix(rest, "/"+remainder), prefix
		}
	} else {
		rest = cutPrefix(rest, prefix)
	}
	r = r.WithContext(context.WithValue(r.Context(), baseKey{}, base))
	inner := *r.URL
	inner.RawPath = "/" + strings.TrimPrefix(rest, "/")
	inner.Path, _ = url.PathUnescape(inner.RawPath) // it came from EscapedPath
	r.URL = &inner
	return r
}

func cutPrefix(escapedPath, prefix string) string {
	if rest, found := strings.CutPrefix(escapedPath, prefix); found && (rest == "" || rest[0] == '/') {
		return rest
	}
	return escapedPath
}

// requestedPath is the escaped path as the client sent it.
func requestedPath(r *http.Request) string {
	sent, err := url.ParseRequestURI(r.RequestURI)
	if err != nil {
		return r.URL.EscapedPath()
	}
	return sent.EscapedPath()
}

// strippedPrefix is what a router has taken off the path.
func strippedPrefix(r *http.Request) string {
	stripped, found := strings.CutSuffix(requestedPath(r), r.URL.EscapedPath())
	// A link that starts with two slashes would lead to another host.
	if !found || strings.HasPrefix(stripped, "//") {
		return ""
	}
	return strings.TrimSuffix(stripped, "/")
}

// ReturnPath is where to go after signing in: next, if that is a path within the console, and else the first page.
func ReturnPath(r *http.Request, next string) string {
	target, err := url.Parse(next)
	if err != nil || !strings.HasPrefix(next, "/") || strings.HasPrefix(next, "//") || strings.ContainsRune(next, '\\') ||
		strings.Contains(target.Path+"/", "/../") {
		next = "/"
	}
	return Base(r) + next
}
