package registry

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/oncepost/oncepost/consumer"
)

// Limits on one schema, with all that it refers to.
const (
	maxSchemaBytes = 4 << 20
	maxReferences  = 256
)

// schema is a parsed schema of any of the three formats.
type schema interface {
	// read decodes a value as its producer wrote it.
	read(f frame) (document, error)
}

// schemaText is a schema as the registry has it.
type schemaText struct {
	sr.Schema
	// imports are all that it refers to, each after those that it needs itself.
	imports []importedSchema
	bytes   int
}

type importedSchema struct {
	sr.SchemaReference
	text string
}

var errNotASchema = errors.New("the answer is not a schema; check the URL")

func (c *Client) fetch(ctx context.Context, id schemaID) (*schemaText, error) {
	var found sr.SubjectSchema
	var err error
	if id.guid != "" {
		found, err = c.api.SchemaByGUID(ctx, id.guid)
		// A registry from before GUIDs has no such path. Any value that starts with
		// the byte 1 reads as a GUID, and must stop its key rather than its partition.
		if answer, is := errors.AsType[*sr.ResponseError](err); is && answer.StatusCode == http.StatusNotFound {
			return nil, c.lacks(id.String())
		}
	} else {
		found.Schema, err = c.api.SchemaByID(ctx, id.number)
	}
	if err := c.checkAnswer(id.String(), found.Schema, err); err != nil {
		return nil, err
	}
	return c.withImports(ctx, found.Schema)
}

func (c *Client) checkAnswer(what string, found sr.Schema, err error) error {
	if err != nil {
		return c.requestError(what, err)
	}
	if found.Schema == "" {
		return consumer.Transient(fmt.Errorf("ask the registry at %s for %s: %w", c.address, what, errNotASchema))
	}
	return nil
}

// withImports fetches all that root refers to.
func (c *Client) withImports(ctx context.Context, root sr.Schema) (*schemaText, error) {
	// Old records still need a version that has since been soft-deleted.
	ctx = sr.WithParams(ctx, sr.ShowDeleted)
	text, seen := &schemaText{Schema: root}, map[sr.SchemaReference]bool{}
	var visit func(sr.Schema) error
	visit = func(s sr.Schema) error {
		if text.bytes += len(s.Schema); text.bytes > maxSchemaBytes {
			return fmt.Errorf("the schema and its references are over the limit of %d MiB", maxSchemaBytes>>20)
		}
		for _, reference := range s.References {
			if seen[reference] {
				continue
			}
			if seen[reference] = true; len(seen) > maxReferences {
				return fmt.Errorf("the schema has more references than the limit of %d", maxReferences)
			}
			found, err := c.api.SchemaByVersion(ctx, reference.Subject, reference.Version)
			if err := c.checkAnswer(fmt.Sprintf("version %d of subject %q", reference.Version, reference.Subject), found.Schema, err); err != nil {
				return err
			}
			if err := visit(found.Schema); err != nil {
				return err
			}
			text.imports = append(text.imports, importedSchema{reference, found.Schema.Schema})
		}
		return nil
	}
	return text, visit(root)
}

func (t *schemaText) parse(ctx context.Context) (schema, error) {
	if err := checkNotEncrypted(t.Schema); err != nil {
		return nil, err
	}
	switch t.Type {
	case sr.TypeProtobuf:
		return parseProtobuf(ctx, t)
	case sr.TypeJSON:
		return parseJSONSchema(t)
	default:
		return parseAvro(t)
	}
}

// checkNotEncrypted refuses the one kind of rule that cannot be ignored: that
// would hand ciphertext to a handler, or publish a secret in the clear.
func checkNotEncrypted(s sr.Schema) error {
	encrypts := func(rule sr.SchemaRule) bool { return strings.HasPrefix(rule.Type, "ENCRYPT") && !rule.Disabled }
	if s.SchemaRuleSet != nil && slices.ContainsFunc(s.SchemaRuleSet.DomainRules, encrypts) {
		return errors.New("the schema has a rule that encrypts fields, which is not supported")
	}
	return nil
}
