// Package tokenfile reads the files that list bearer tokens by their hashes.
package tokenfile

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/go-json-experiment/json"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Tokens says who holds each bearer token. It knows only their hashes, so
// neither the file nor the time that a look-up takes gives a token away.
type Tokens[Holder any] map[[sha256.Size]byte]Holder

// Parse reads a JSON array of entries. A misspelt member is an error, since it would change who may do what.
// The example is of one entry, for errors. check returns an entry's hash in hex, and who holds that token.
func Parse[Entry, Holder any](file []byte, example string, check func(Entry) (string, Holder, error)) (Tokens[Holder], error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), file)
	var entries []Entry
	if err == nil {
		err = json.Unmarshal(text, &entries, json.RejectUnknownMembers(true), json.MatchCaseInsensitiveNames(true))
	}
	if err == nil && len(entries) == 0 {
		err = errors.New("it has no token")
	}
	if err != nil {
		return nil, fmt.Errorf("%w; it must be a UTF-8 JSON array, with no comments, of %s", err, example)
	}
	tokens := Tokens[Holder]{}
	for i, entry := range entries {
		hash, holder, entryErr := check(entry)
		if err := cmp.Or(tokens.add(hash, holder), entryErr); err != nil {
			return nil, fmt.Errorf("entry %d: %w", i+1, err)
		}
	}
	return tokens, nil
}

func (t Tokens[Holder]) add(written string, holder Holder) error {
	decoded, err := hex.DecodeString(strings.TrimSpace(written))
	if err != nil || len(decoded) != sha256.Size {
		return errors.New(`sha256 must be the 64 hex digits from: printf %s "$TOKEN" | sha256sum`)
	}
	hash := [sha256.Size]byte(decoded)
	if hash == sha256.Sum256(nil) {
		return errors.New("sha256 is the hash of an empty token")
	}
	if _, listed := t[hash]; listed {
		return errors.New("an earlier entry has the same token; give each token one entry")
	}
	t[hash] = holder
	return nil
}

// Holder ignores the spaces that come with pasting.
func (t Tokens[Holder]) Holder(token string) (holder Holder, known bool) {
	holder, known = t[sha256.Sum256([]byte(strings.TrimSpace(token)))]
	return holder, known
}

// Bearer returns the token in the Authorization header, or "".
func Bearer(r *http.Request) string {
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return token
	}
	return ""
}
