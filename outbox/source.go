package outbox

import (
	"fmt"
	"regexp"

	"github.com/oncepost/oncepost/internal/identity"
	"github.com/oncepost/oncepost/internal/safetext"
)

// RFC 3986: the characters that a URI reference may have, and then its parts. The SQL function
// enqueue has the same patterns. url.Parse would not do, since it takes spaces and much else.
var (
	uriCharacters = regexp.MustCompile(`^([][A-Za-z0-9._~:/?#@!$&'()*+,;=-]|%[0-9A-Fa-f]{2})*$`)
	uriParts      = regexp.MustCompile(`^(` +
		`([A-Za-z][A-Za-z0-9+.-]*:)?//([^]/?#@[]*@)?(\[[0-9A-Za-z:._~-]+\]|[^]/?#@:[]*)(:[0-9]*)?(/[^]?#[]*)?` + // with a host
		`|([A-Za-z][A-Za-z0-9+.-]*:/?|/)([^]/?#[][^]?#[]*)?` + // with a scheme, or from the root
		`|[^]/?#:[]+(/[^]?#[]*)?` + // relative, so with no colon in the first segment
		`)?(\?[^]#[]*)?(#[^]#[]*)?$`)
)

func checkSource(source string) error {
	if err := safetext.Check("Source", source, identity.MaxID); err != nil {
		return err
	}
	if !uriCharacters.MatchString(source) || !uriParts.MatchString(source) {
		return fmt.Errorf(`the Source %q is not a URI reference, which CloudEvents requires; `+
			`use one such as "/billing" or "urn:shop:billing", and percent-encode spaces and letters outside ASCII`, source)
	}
	return nil
}
