package registry

import (
	"errors"
	"fmt"
	"reflect"
	"strconv"

	"github.com/google/uuid"
	"github.com/twmb/avro"
	"github.com/twmb/avro/atype"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/internal/fingerprint"
)

// Avro returns a decoder of Avro values. The record's name must be T's, in any
// namespace and case, or else one of the names given.
//
// T stands for the reader's schema. Each of its fields is filled from the record's field
// of that name, in any case and with or without underscores, and the record's other fields
// are passed over. A tag gives the exact name, earlier names, and a default, which comes last:
//
//	Currency string `avro:"currency,alias=ccy,default=EUR"`
//
// Nothing is guessed. A field that the record lacks, or has as null, needs a default
// or a pointer. A number must fit exactly. Timestamps and dates go into a time.Time,
// times of day into a time.Duration, and decimals into a big.Rat, a string or a type
// with UnmarshalText. A union of several records goes into a struct with a pointer
// named after each, or into an any.
func Avro[T any](c *Client, names ...string) func(*kgo.Record) (T, error) {
	wanted := namesFor[T](names)
	return func(r *kgo.Record) (value T, err error) {
		d, err := readAs[*avroDocument](c, r)
		if err != nil {
			return value, err
		}
		if d.typ.kind == atype.Record {
			if err := wanted.check(d.typ.name, d.typ.aliases...); err != nil {
				return value, err
			}
		}
		if err := d.into(&value); err != nil {
			return *new(T), err
		}
		fingerprint.Offer(r.Context, r.Value, d.fingerprint())
		return value, nil
	}
}

// avroDocument is a value as the library decodes it, with its type, which is never a union.
type avroDocument struct {
	typ   *avroType
	value any
}

func (s *avroSchema) read(f frame) (document, error) {
	if err := checkAvroSize(s.root, f.payload); err != nil {
		return nil, err
	}
	var value any
	rest, err := s.codec.Decode(f.payload, &value, avro.TaggedUnions())
	if err != nil {
		return nil, err
	}
	// Avro has no marks between values, so this is the one sign that it was written with another schema.
	if len(rest) > 0 {
		return nil, fmt.Errorf("%d bytes are left over", len(rest))
	}
	typ, value := s.root.branch(value)
	if value == nil {
		return nil, errors.New("it is null")
	}
	return &avroDocument{typ, value}, nil
}

func (*avroDocument) format() string { return "Avro" }
func (d *avroDocument) name() string { return d.typ.name }

func (d *avroDocument) into(pointer any) error {
	to := reflect.ValueOf(pointer).Elem()
	if err := d.typ.assign(d.value, to); err != nil {
		return fmt.Errorf("decode %s into %s: %w", d.typ, to.Type(), err)
	}
	return nil
}

// at returns the value at the path, or nil if it is missing or null.
func (d *avroDocument) at(path ...string) (*avroDocument, error) {
	typ, value := d.typ, d.value
	for _, name := range path {
		members, _ := value.(map[string]any)
		switch typ.kind {
		case atype.Record:
			field, err := typ.fieldNamed(name)
			if field == nil {
				return nil, err
			}
			typ, value = field.typ.branch(members[field.name])
		case atype.Map:
			typ, value = typ.items.branch(members[name])
		default:
			return nil, fmt.Errorf("leads into %s, which has no fields", typ)
		}
		if value == nil {
			return nil, nil
		}
	}
	return &avroDocument{typ, value}, nil
}

func (d *avroDocument) field(path []string) (string, error) {
	found, err := d.at(path...)
	if found == nil {
		return "", err
	}
	switch value := found.value.(type) {
	case string:
		return value, nil
	case int32:
		return strconv.FormatInt(int64(value), 10), nil
	case int64:
		return strconv.FormatInt(value, 10), nil
	case [16]byte:
		return uuid.UUID(value).String(), nil
	}
	return "", fmt.Errorf("%w, and is %s", errNotAnID, found.typ)
}

func (d *avroDocument) fingerprint() []byte { return d.typ.appendCanonical([]byte("avro "), d.value) }
