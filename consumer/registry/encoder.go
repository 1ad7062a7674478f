package registry

import (
	"cmp"
	"context"
	jsonv1 "encoding/json"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"slices"

	"github.com/twmb/avro/atype"
	"github.com/twmb/franz-go/pkg/sr"
	"google.golang.org/protobuf/proto"

	"github.com/oncepost/oncepost/outbox"
)

// EncoderConfig says where an encoder's events go, and with which schema. Only Topic is required.
type EncoderConfig struct {
	Topic string
	// Subject defaults to the topic's name and "-value".
	Subject string
	// Schema is the text of an Avro schema, a .proto file or a JSON Schema. It is registered
	// under the subject, unless it is there already. Without it, the encoder takes the
	// subject's latest version at the time that it is made, and registers nothing.
	Schema string
	// References are the registered schemas that Schema imports.
	References []sr.SchemaReference
	// Type is the events' type. The default is the schema's full name for it, or else the Go type's name.
	Type string
}

// Encoder makes events from values of one type. It is safe for concurrent use.
type Encoder[T any] struct {
	topic, eventType, contentType string
	// prefix has the schema's ID.
	prefix []byte
	encode func(prefix []byte, value T) ([]byte, error)
}

// Event returns an event to enqueue or schedule, or says why the value does not fit
// the schema. It makes no request, so it can be called inside a transaction.
func (e *Encoder[T]) Event(key []byte, value T) (outbox.Event, error) {
	encoded, err := e.encode(slices.Clip(e.prefix), value)
	if err != nil {
		return outbox.Event{}, fmt.Errorf("encode %s: %w", e.eventType, err)
	}
	return outbox.Event{Topic: e.topic, Type: e.eventType, Key: key, Value: encoded, ContentType: e.contentType}, nil
}

// AvroEncoder asks the registry for the schema's ID. The schema must be a record with
// exactly T's fields, which are named by tags such as `avro:"order_id"`.
func AvroEncoder[T any](ctx context.Context, c *Client, config EncoderConfig) (*Encoder[T], error) {
	return newEncoder(ctx, c, config, sr.TypeAvro, func(s *avroSchema, e *Encoder[T]) ([]int, error) {
		if s.root.kind != atype.Record {
			return nil, fmt.Errorf("the schema is a %s, not a record", s.root)
		}
		e.eventType, e.contentType = s.root.name, "application/avro"
		e.encode = func(prefix []byte, value T) ([]byte, error) { return s.codec.AppendEncode(prefix, &value) }
		return nil, s.root.checkEncodable(reflect.TypeFor[T](), map[encodedAs]bool{})
	})
}

// ProtobufEncoder asks the registry for the schema's ID. The schema must have a message with
// T's full name. A value that sets a field which the schema lacks is refused.
func ProtobufEncoder[T any, P interface {
	*T
	proto.Message
}](ctx context.Context, c *Client, config EncoderConfig) (*Encoder[P], error) {
	return newEncoder(ctx, c, config, sr.TypeProtobuf, func(s *protobufSchema, e *Encoder[P]) ([]int, error) {
		name := P(new(T)).ProtoReflect().Descriptor().FullName()
		registered, indexes := s.findMessage(s.file.Messages(), name)
		if registered == nil {
			return nil, fmt.Errorf("the schema has no message %s", name)
		}
		e.eventType, e.contentType = string(name), "application/protobuf"
		e.encode = func(prefix []byte, value P) ([]byte, error) {
			if value == nil {
				return nil, errors.New("the message is nil")
			}
			if err := checkFits(value.ProtoReflect(), registered, refuseOthers); err != nil {
				return nil, err
			}
			// A handler that runs again must make the same bytes, whatever the order of its maps.
			return proto.MarshalOptions{Deterministic: true}.MarshalAppend(prefix, value)
		}
		return indexes, nil
	})
}

// JSONEncoder asks the registry for the schema's ID. Values are written
// by encoding/json, and one that the schema does not allow is refused.
func JSONEncoder[T any](ctx context.Context, c *Client, config EncoderConfig) (*Encoder[T], error) {
	return newEncoder(ctx, c, config, sr.TypeJSON, func(s *jsonSchema, e *Encoder[T]) ([]int, error) {
		// With the ID before it, the value is no longer application/json.
		e.eventType, e.contentType = cmp.Or(titleOf(s.root), namesFor[T](nil)[0]), "application/octet-stream"
		e.encode = func(prefix []byte, value T) ([]byte, error) {
			encoded, err := jsonv1.Marshal(&value)
			if err == nil {
				_, err = s.read(frame{payload: encoded})
			}
			return append(prefix, encoded...), err
		}
		return nil, nil
	})
}

// newEncoder registers a schema only after setUp has accepted it. That function fills
// in what depends on the format, and returns Protobuf's message indexes.
func newEncoder[T any, S schema](ctx context.Context, c *Client, config EncoderConfig, format sr.SchemaType,
	setUp func(S, *Encoder[T]) ([]int, error),
) (e *Encoder[T], err error) {
	if config.Topic == "" {
		return nil, errors.New("registry: an encoder needs a Topic")
	}
	subject := cmp.Or(config.Subject, config.Topic+"-value")
	defer func() {
		if err != nil {
			e, err = nil, fmt.Errorf("registry: encoder for subject %q: %w", subject, err)
		}
	}()
	version := sr.SubjectSchema{Schema: sr.Schema{Schema: config.Schema, Type: format, References: config.References}}
	if config.Schema == "" {
		if version, err = c.latest(ctx, subject, format); err != nil {
			return nil, err
		}
	}
	text, err := c.withImports(ctx, version.Schema)
	if err != nil {
		return nil, err
	}
	parsed, err := text.parse(ctx)
	if err != nil {
		return nil, err
	}
	e = &Encoder[T]{topic: config.Topic}
	indexes, err := setUp(parsed.(S), e)
	if err != nil {
		return nil, err
	}
	if config.Schema != "" {
		if version.ID, err = c.register(ctx, subject, version.Schema); err != nil {
			return nil, err
		}
	}
	if version.ID <= 0 {
		return nil, c.requestError("the schema's ID", errNotASchema)
	}
	e.eventType = cmp.Or(config.Type, e.eventType)
	e.prefix, err = confluent.AppendEncode(nil, version.ID, indexes)
	return e, err
}

func (c *Client) latest(ctx context.Context, subject string, format sr.SchemaType) (sr.SubjectSchema, error) {
	version, err := c.api.SchemaByVersion(ctx, subject, -1)
	switch err = c.checkAnswer("the subject", version.Schema, err); {
	case isNotFound(err):
		err = fmt.Errorf("%w; register it, or give the encoder a Schema", err)
	case err == nil && version.Type != format:
		err = fmt.Errorf("its latest version is %s, not %s", version.Type, format)
	}
	return version, err
}

// register looks first, which needs no right to write.
func (c *Client) register(ctx context.Context, subject string, s sr.Schema) (id int, err error) {
	found, err := c.api.LookupSchema(ctx, subject, s)
	if err == nil {
		return found.ID, checkNotEncrypted(found.Schema)
	}
	if err = c.requestError("the schema's ID", err); !isNotFound(err) {
		return 0, err
	}
	if id, err = c.api.RegisterSchema(ctx, subject, s, -1, -1); err == nil {
		// The subject may add its rules to a new version.
		stored, err := c.api.SchemaByID(ctx, id)
		return id, cmp.Or(c.checkAnswer("the new version", stored, err), checkNotEncrypted(stored))
	}
	if answer, is := errors.AsType[*sr.ResponseError](err); is && answer.ErrorCode != 0 &&
		(answer.StatusCode == http.StatusConflict || answer.StatusCode == http.StatusUnprocessableEntity) {
		return 0, fmt.Errorf("the registry refused the schema: %s", answer.Message)
	}
	return 0, c.requestError("a new version", err)
}
