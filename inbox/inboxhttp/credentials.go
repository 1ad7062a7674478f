package inboxhttp

import (
	"crypto/sha256"
	"encoding/binary"
	"net/http"
	"slices"
	"strings"
)

// A header carries a credential if one of these is a word of its name, as in
// Set-Cookie, Proxy-Authorization, X-Auth-Token and X-Session-Id.
var credentialWords = []string{
	"accesstoken", "apikey", "auth", "authenticate", "authentication", "authorization", "authtoken", "bearer", "cookie", "cookie2",
	"credential", "credentials", "csrf", "csrftoken", "jwt", "password", "refreshtoken", "secret", "session", "sessionid", "token", "xsrf",
}

// "Key" is such a word only after one of these: an Idempotency-Key is no secret.
var keyKinds = []string{"access", "api", "private", "subscription"}

func isCredential(name string) bool {
	name = strings.ToLower(name)
	if name == "access-control-allow-credentials" {
		return false
	}
	var previous string
	for word := range strings.FieldsFuncSeq(name, func(r rune) bool { return r == '-' || r == '_' }) {
		if slices.Contains(credentialWords, word) || word == "key" && slices.Contains(keyKinds, previous) {
			return true
		}
		previous = word
	}
	return false
}

// takeCredentials removes from a response's header those that only its first
// receiver may have, and returns them.
func takeCredentials(header http.Header) (taken http.Header) {
	for name, values := range header {
		if !isCredential(name) {
			continue
		}
		if taken == nil {
			taken = http.Header{}
		}
		for _, value := range values {
			taken.Add(name, value)
		}
		delete(header, name)
	}
	return taken
}

// credentialDigests tells senders apart on a route that names no caller. Each
// digest is salted with the key, so that two receipts show no common sender.
// It is a stored format.
func credentialDigests(r *http.Request, tenant, key string) (digests []int64) {
	add := func(name, value string) {
		sum := sha256.Sum256([]byte(strings.Join([]string{tenant, key, name, value}, "\x00")))
		digests = append(digests, int64(binary.BigEndian.Uint64(sum[:])))
	}
	for name, values := range r.Header {
		if name = strings.ToLower(name); identifiesSender(name) {
			add(name, strings.Join(values, ","))
		}
	}
	// Most cookies are no credential and some change often, so they count only
	// when no header says who the sender is.
	if len(digests) == 0 {
		for _, line := range r.Header.Values("Cookie") {
			for cookie := range strings.SplitSeq(line, ";") {
				if cookie = strings.TrimSpace(cookie); cookie != "" {
					add("cookie", cookie)
				}
			}
		}
	}
	if r.TLS != nil && len(r.TLS.PeerCertificates) > 0 {
		add("certificate", string(r.TLS.PeerCertificates[0].Raw))
	}
	slices.Sort(digests)
	return digests
}

// identifiesSender reports whether a header, named in lower case, says who sent the request.
// A CSRF token does not count, since frameworks mask it anew for each page.
func identifiesSender(name string) bool {
	switch name {
	case "cookie":
		return false
	case "remote-user", "x-forwarded-email", "x-forwarded-user", "x-remote-user", "x-user", "x-user-id": // from an authenticating proxy
		return true
	}
	return isCredential(name) && !strings.Contains(name, "csrf") && !strings.Contains(name, "xsrf")
}
