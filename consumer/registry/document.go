package registry

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/consumer"
	"github.com/oncepost/oncepost/internal/fingerprint"
	"github.com/oncepost/oncepost/internal/identity"
)

// Limits on one record's value. A few bytes can stand for a great many values, so
// each format counts them before its library allocates anything.
const (
	maxDepth  = fingerprint.MaxDepth
	maxValues = 1_000_000
)

var (
	errTooDeep       = fmt.Errorf("it nests deeper than the limit of %d", maxDepth)
	errTooManyValues = fmt.Errorf("it has more fields and items than the limit of %d", maxValues)
	errNotAnID       = errors.New("must be a string, an integer, a UUID or an enum")
)

// document is a record's value, decoded with the schema that it was written with.
type document interface {
	format() string
	// name is the full name of its type, or empty.
	name() string
	// field returns the text of the field at the path, or "" if it is missing or null.
	field(path []string) (string, error)
	fingerprint() []byte
}

func (c *Client) read(r *kgo.Record) (document, error) {
	f, err := unframe(r)
	if err != nil {
		return nil, err
	}
	ctx := r.Context
	if ctx == nil {
		ctx = context.Background()
	}
	s, err := c.schema(ctx, f.id)
	if err != nil {
		return nil, err
	}
	d, err := s.read(f)
	if err != nil {
		return nil, fmt.Errorf("the value cannot be read with %s: %w", f.id, err)
	}
	return d, nil
}

// readAs reads a record that must be in D's format.
func readAs[D document](c *Client, r *kgo.Record) (typed D, err error) {
	d, err := c.read(r)
	if err != nil {
		return typed, err
	}
	typed, is := d.(D)
	if !is {
		return typed, fmt.Errorf("the value is %s, not %s", d.format(), typed.format())
	}
	return typed, nil
}

// Field finds a message ID or a tenant in the record's value, in any of the three
// formats. It must be a string, an integer, a UUID or an enum. Names are the
// schema's, and several lead into nested records.
func (c *Client) Field(path ...string) consumer.Field {
	return consumer.Func(func(r *kgo.Record) (text string, err error) {
		if r.Value != nil {
			var d document
			if d, err = c.read(r); err != nil {
				return "", err
			}
			text, err = d.field(path)
		}
		if err == nil && text == "" {
			err = identity.ErrMissing
		}
		if err != nil {
			return "", fmt.Errorf("field %q %w", strings.Join(path, "."), err)
		}
		return text, nil
	})
}

// RecordName finds the full name of the value's type, for [consumer.Route]. That is an
// Avro record's name with its namespace, a Protobuf message's with its package, or a JSON
// Schema's title. If the schema is a union of such types, it is the name of the one that was written.
func (c *Client) RecordName() consumer.Field {
	return consumer.Func(func(r *kgo.Record) (string, error) {
		if r.Value == nil {
			return "", nil
		}
		d, err := c.read(r)
		if err != nil {
			return "", err
		}
		return d.name(), nil
	})
}

// typeNames are the names of the records that a decoder takes.
type typeNames []string

// namesFor defaults to T's own name, without any type arguments.
func namesFor[T any](given []string) typeNames {
	if len(given) > 0 {
		return slices.Clone(given)
	}
	t := reflect.TypeFor[T]()
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	name, _, _ := strings.Cut(t.Name(), "[")
	return typeNames{name}
}

// check takes a record's name and its aliases. A wanted name that has no namespace matches in any.
func (wanted typeNames) check(name string, aliases ...string) error {
	matches := func(written string) bool {
		return slices.ContainsFunc(wanted, func(want string) bool {
			return want == written || !strings.Contains(want, ".") && sameName(want, shortName(written))
		})
	}
	if matches(name) || slices.ContainsFunc(aliases, matches) {
		return nil
	}
	return fmt.Errorf("the value's type is %q, not one of %q; route it by RecordName, or pass its name to the decoder", name, []string(wanted))
}

func shortName(full string) string { return full[strings.LastIndexByte(full, '.')+1:] }

var separators = strings.NewReplacer("_", "", "-", "", " ", "")

// sameName takes OrderID, orderId and order_id to be one name.
func sameName(a, b string) bool {
	return a == b || strings.EqualFold(separators.Replace(a), separators.Replace(b))
}

// pick returns the index of the one of count names that is the wanted one, or -1. A name
// that is spelled in another way is taken when there is no exact match, and no second like it.
func pick(want string, count int, name func(int) string) (int, error) {
	for i := range count {
		if name(i) == want {
			return i, nil
		}
	}
	found := -1
	for i := range count {
		if !sameName(name(i), want) {
			continue
		}
		if found >= 0 {
			return -1, fmt.Errorf("could be either %q or %q", name(found), name(i))
		}
		found = i
	}
	return found, nil
}
