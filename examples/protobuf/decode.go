// Package protobuf shows that a decoder is a plain function. This one reads
// Protobuf behind the header that a schema registry's serializer writes:
//
//	Handler:     consumer.Handle(protobuf.Decode[pb.Order], handleOrder),
//	Fingerprint: protobuf.Fingerprint,
//
// It suits a topic with one message type, the first in its .proto file. The
// type is compiled in, so the registry is never asked. A decoder that does ask
// should mark the registry's outages with consumer.Transient.
package protobuf

import (
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"
	"google.golang.org/protobuf/proto"
)

// maxNesting bounds the header's path to a nested message type.
const maxNesting = 16

// Decode reads the record's value as a generated message type.
func Decode[T any, P interface {
	*T
	proto.Message
}](r *kgo.Record) (P, error) {
	encoded, err := payload(r.Value)
	if err != nil {
		return nil, err
	}
	message := P(new(T))
	return message, proto.Unmarshal(encoded, message)
}

// Fingerprint leaves the header out. The default would count the schema's ID,
// so a retry under a newer schema would be a conflict.
//
// Protobuf has no canonical encoding. If producers can encode one message in
// two ways, as with a map field, return the decoded fields that matter instead.
func Fingerprint(r *kgo.Record) ([]byte, error) {
	encoded, err := payload(r.Value)
	return fmt.Appendf(nil, "%d:%s%s", len(r.Key), r.Key, encoded), err
}

func payload(value []byte) ([]byte, error) {
	var header sr.ConfluentHeader
	_, rest, err := header.DecodeID(value)
	if err != nil {
		return nil, fmt.Errorf("the value has no schema registry header: %w", err)
	}
	path, rest, err := header.DecodeIndex(rest, maxNesting)
	if err != nil {
		return nil, fmt.Errorf("the header names no Protobuf message type: %w", err)
	}
	// Protobuf would read another type's bytes without complaint.
	if len(path) != 1 || path[0] != 0 {
		return nil, errors.New("the value is not of the first message type in its schema")
	}
	return rest, nil
}
