package registry

import (
	"errors"
	"fmt"
	"math"
	"strconv"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"
)

// schemaID is a number, or else a GUID.
type schemaID struct {
	number int
	guid   string
}

func (id schemaID) String() string {
	if id.guid != "" {
		return "schema " + id.guid
	}
	return "schema " + strconv.Itoa(id.number)
}

// check refuses a number that no registry gives out. Asking for one gets a bare 404, which looks like an outage.
func (id schemaID) check() error {
	if id.number < 0 || id.number > math.MaxInt32 {
		return fmt.Errorf("no registry has a %s, so the record is damaged or not in Confluent's wire format", id)
	}
	return nil
}

// frame is a record's value, apart from the ID of its schema.
type frame struct {
	id      schemaID
	payload []byte
	// If the ID was in a header, so are Protobuf's message indexes. Otherwise they lead the payload.
	inHeader     bool
	restOfHeader []byte
}

var confluent sr.ConfluentHeader

// unframe looks for the ID where Confluent's deserializers do: in a header, and then before the value.
func unframe(r *kgo.Record) (f frame, err error) {
	if r.Value == nil {
		return f, errors.New("the value is null")
	}
	var header []byte
	for _, h := range r.Headers {
		switch h.Key {
		case "__value_schema_id":
			header = h.Value
		case "apicurio.value.globalId", "apicurio.value.contentId", "apicurio.value.artifactId":
			return f, fmt.Errorf("the schema is named in Apicurio's header %q, which is not supported; %s", h.Key, apicurioAdvice)
		}
	}
	if header != nil {
		f.inHeader, f.payload = true, r.Value
		if f.id.number, f.id.guid, f.restOfHeader, err = confluent.DecodeIDOrGUID(header); err != nil {
			return f, errors.New("the header __value_schema_id has no schema ID in it")
		}
		return f, f.id.check()
	}
	f.id.number, f.id.guid, f.payload, err = confluent.DecodeIDOrGUID(r.Value)
	switch {
	case err != nil:
		return f, errors.New("the value does not start with a schema ID, so it was not written in Confluent's wire format")
	case f.id == schemaID{}:
		// Such an ID is not one of those that the registry's Confluent API knows, so reading it could find the wrong schema.
		return f, errors.New("the schema ID is 0, as it looks when Apicurio writes IDs of 8 bytes, which are not supported; " + apicurioAdvice)
	}
	return f, f.id.check()
}

const apicurioAdvice = "have the producer write the content ID in 4 bytes before the value"

// messageIndexes returns the path to a Protobuf message's type in its file, and the message.
func (f frame) messageIndexes() (indexes []int, message []byte, err error) {
	switch {
	case !f.inHeader:
		indexes, message, err = confluent.DecodeIndex(f.payload, maxDepth)
	case len(f.restOfHeader) == 0:
		indexes, message = []int{0}, f.payload
	default:
		indexes, _, err = confluent.DecodeIndex(f.restOfHeader, maxDepth)
		message = f.payload
	}
	if err != nil {
		return nil, nil, errors.New("no valid Protobuf message indexes follow the schema ID")
	}
	return indexes, message, nil
}
