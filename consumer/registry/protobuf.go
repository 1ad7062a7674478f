package registry

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kgo"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/oncepost/oncepost/internal/fingerprint"
)

// Protobuf returns a decoder for a generated message type, as in Protobuf[pb.Order].
// The message's full name must be T's, or else one of the names given.
//
// It refuses a message in which a field has a type that T's field of that
// number cannot hold, where Protobuf itself would give zero or a wrong value.
func Protobuf[T any, P interface {
	*T
	proto.Message
}](c *Client, names ...string) func(*kgo.Record) (P, error) {
	descriptor := P(new(T)).ProtoReflect().Descriptor()
	wanted := typeNames(slices.Clone(names))
	if len(wanted) == 0 {
		wanted = typeNames{string(descriptor.FullName())}
	}
	return func(r *kgo.Record) (P, error) {
		d, err := readAs[*protobufDocument](c, r)
		if err != nil {
			return nil, err
		}
		if err := wanted.check(d.name()); err != nil {
			return nil, err
		}
		message := P(new(T))
		if err = checkFits(d.message, descriptor, skipOthers); err == nil {
			err = proto.Unmarshal(d.encoded, message)
		}
		if err != nil {
			return nil, fmt.Errorf("decode %s into %T: %w", d.name(), message, err)
		}
		fingerprint.Offer(r.Context, r.Value, d.fingerprint())
		return message, nil
	}
}

type protobufDocument struct {
	message protoreflect.Message
	encoded []byte
}

func (*protobufDocument) format() string { return "Protobuf" }
func (d *protobufDocument) name() string { return string(d.message.Descriptor().FullName()) }

func (d *protobufDocument) field(path []string) (string, error) {
	value := protoreflect.ValueOfMessage(d.message)
	var field protoreflect.FieldDescriptor
	for _, name := range path {
		message, is := value.Interface().(protoreflect.Message)
		if !is {
			return "", fmt.Errorf("leads into %s, which has no fields", field.Name())
		}
		fields := message.Descriptor().Fields()
		i, err := pick(name, fields.Len(), func(i int) string { return string(fields.Get(i).Name()) })
		// An integer that was never set reads as 0, which would give all such messages one ID.
		if i < 0 || !message.Has(fields.Get(i)) {
			return "", err
		}
		field = fields.Get(i)
		value = message.Get(field)
	}
	switch found := value.Interface().(type) {
	case string, int32, int64, uint32, uint64:
		return value.String(), nil
	case protoreflect.EnumNumber:
		if symbol := field.Enum().Values().ByNumber(found); symbol != nil {
			return string(symbol.Name()), nil
		}
		return strconv.Itoa(int(found)), nil
	}
	return "", errNotAnID
}

// fingerprint goes by the fields' numbers, since their names may change. It is a stored format.
func (d *protobufDocument) fingerprint() []byte {
	return appendMessage(appendText([]byte("protobuf "), shortName(d.name())), d.message)
}

func appendMessage(out []byte, message protoreflect.Message) []byte {
	var entries [][]byte
	for field, value := range message.Range {
		entries = append(entries, appendProtobufValue(appendInt(nil, int64(field.Number())), value))
	}
	// Fields that the writer's own schema lacks can be compared only as bytes. No field has the number 0.
	if unknown := message.GetUnknown(); len(unknown) > 0 {
		entries = append(entries, appendText(appendInt(nil, 0), []byte(unknown)))
	}
	return appendEntries(out, entries)
}

func appendProtobufValue(out []byte, value protoreflect.Value) []byte {
	switch v := value.Interface().(type) {
	case bool:
		return appendBool(out, v)
	case int32, int64:
		return appendInt(out, value.Int())
	case uint32, uint64:
		return appendNumber(out, strconv.FormatUint(value.Uint(), 10))
	case protoreflect.EnumNumber:
		return appendInt(out, int64(v))
	case float32, float64:
		return appendFloat(out, value.Float())
	case string:
		return appendText(out, v)
	case []byte:
		return appendText(out, v)
	case protoreflect.List:
		out = append(out, '[')
		for i := range v.Len() {
			out = appendProtobufValue(out, v.Get(i))
		}
		return append(out, ']')
	case protoreflect.Map:
		entries := make([][]byte, 0, v.Len())
		for key, item := range v.Range {
			entries = append(entries, appendProtobufValue(appendProtobufValue(nil, key.Value()), item))
		}
		return appendEntries(out, entries)
	default:
		return appendMessage(out, value.Message())
	}
}
