package access

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/oncepost/oncepost/internal/tokenfile"
)

// Tokens says who holds each token.
type Tokens = tokenfile.Tokens[Viewer]

type tokenEntry struct {
	SHA256 string `json:"sha256"`
	Name   string `json:"name"`
	Roles  []Role `json:"roles"`
}

// ParseTokens reads a tokens file. A token with no name is called by the start of its hash.
func ParseTokens(file []byte) (Tokens, error) {
	const example = `{"sha256": "<hex>", "name": "on-call", "roles": ["read", "payloads", "repair"]}`
	return tokenfile.Parse(file, example, func(e tokenEntry) (string, Viewer, error) {
		unnamed := fmt.Sprintf("token %.8s", strings.ToLower(strings.TrimSpace(e.SHA256)))
		viewer, err := NewViewer(cmp.Or(strings.TrimSpace(e.Name), unnamed), e.Roles)
		return e.SHA256, viewer, err
	})
}
