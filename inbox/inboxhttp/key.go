package inboxhttp

import (
	"net/http"
	"regexp"
	"strings"

	"github.com/oncepost/oncepost/internal/identity"
	"github.com/oncepost/oncepost/internal/safetext"
)

// A quoted key is a String of RFC 9651, whose only escapes are \" and \\.
var (
	quotedKey = regexp.MustCompile(`^"(?:[^"\\]|\\["\\])*"$`)
	unescape  = strings.NewReplacer(`\"`, `"`, `\\`, `\`)
)

// Key returns the request's Idempotency-Key, which may be quoted or bare: 1 to
// 1,024 bytes of UTF-8. Its error is a [*Problem] with status 400.
func Key(r *http.Request) (string, error) {
	values := r.Header.Values("Idempotency-Key")
	if len(values) == 0 {
		return "", badRequest("The Idempotency-Key header is missing. Make one key for each operation, such as a UUID, and repeat it on every retry.")
	}
	var key string
	for _, value := range values {
		parsed, err := parseKey(value)
		if err != nil {
			return "", err
		}
		if key != "" && parsed != key {
			return "", badRequest("The request has two different Idempotency-Key headers; send one.")
		}
		key = parsed
	}
	return key, nil
}

func parseKey(value string) (string, error) {
	key := strings.Trim(value, " \t")
	const longestQuoted = 2*identity.MaxID + 2
	if strings.HasPrefix(key, `"`) && len(key) <= longestQuoted {
		if !quotedKey.MatchString(key) {
			return "", badRequest(`The Idempotency-Key starts with a quote but is not one quoted string. Close the quote, and write \" and \\ inside it.`)
		}
		key = unescape.Replace(key[1 : len(key)-1])
	}
	return key, checkKey(key)
}

func checkKey(key string) error {
	if err := safetext.Check("The idempotency key", key, identity.MaxID); err != nil {
		return badRequest(err.Error() + ".")
	}
	return nil
}
