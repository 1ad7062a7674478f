package registry_test

import (
	"encoding/json"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/oncepost/oncepost/consumer/registry"
	"github.com/oncepost/oncepost/examples/protobuf/shoppb"
)

// recording is what another's serializer wrote, with the schemas that it registered.
type recording struct {
	Schemas []sr.SubjectSchema
	Records []recorded
}

type recorded struct {
	Name       string `json:",omitempty"`
	Key        []byte `json:",omitempty"`
	Value      []byte
	HeaderName string `json:",omitempty"`
	Header     []byte `json:",omitempty"`
}

func (r recorded) record() *kgo.Record {
	record := &kgo.Record{Key: r.Key, Value: r.Value}
	if r.HeaderName != "" {
		record.Headers = []kgo.RecordHeader{{Key: r.HeaderName, Value: r.Header}}
	}
	return record
}

// replay gives the registry a recording's schemas, under the same IDs.
func (f *fixture) replay(file string) []recorded {
	text, err := os.ReadFile(file)
	require.NoError(f.t, err)
	var r recording
	require.NoError(f.t, json.Unmarshal(text, &r))
	for _, s := range r.Schemas {
		f.SeedSchema(s.Subject, s.Version, s.ID, s.Schema)
	}
	return r.Records
}

type fullOrder struct {
	ID       string    `avro:"id"`
	Total    int64     `avro:"total"`
	Price    string    `avro:"price"`
	PlacedAt time.Time `avro:"placed_at"`
	Note     *string   `avro:"note"`
}

// These are the values in testdata/serializers.py.
var (
	noon       = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)
	avroOrder  = fullOrder{"o-1", 30, "12.50", noon, new("für dich")}
	protoOrder = &shoppb.Order{
		Id: "o-1", Total: 30, Labels: map[string]string{"gift": "yes"}, PlacedAt: timestamppb.New(noon), Lines: []*shoppb.Order_Line{{Item: "book", Count: 2}},
	}
)

// TestConfluentsSerializersAndOursReadEachOther, which is long, makes the recording.
func TestWhatConfluentsSerializersWroteIsRead(t *testing.T) {
	f := newFixture(t)
	records := f.replay("testdata/confluent.json")
	require.Len(t, records, 10)
	checkConfluentsRecords(t, f.Client, records)
}

func checkConfluentsRecords(t *testing.T, client *registry.Client, records []recorded) {
	for _, r := range records {
		var got, want any
		var err error
		switch strings.TrimSuffix(r.Name, "-header") {
		case "avro":
			got, err = registry.Avro[fullOrder](client, "Order")(r.record())
			want = avroOrder
		case "json":
			got, err = registry.JSON[Order](client)(r.record())
			want = Order{"o-1", 30}
		case "protobuf-first":
			got, err = registry.Protobuf[shoppb.Invoice](client)(r.record())
			want = &shoppb.Invoice{OrderId: "o-1", Total: 30}
		case "protobuf-second":
			got, err = registry.Protobuf[shoppb.Order](client)(r.record())
			want = protoOrder
		case "protobuf-nested":
			got, err = registry.Protobuf[shoppb.Order_Line](client)(r.record())
			want = protoOrder.GetLines()[0]
		default:
			require.Fail(t, "an unknown record", r.Name)
		}
		require.NoError(t, err, r.Name)
		if message, is := want.(proto.Message); is {
			assert.True(t, proto.Equal(message, got.(proto.Message)), "%s: %v", r.Name, got)
		} else {
			assert.Equal(t, want, got, r.Name)
		}
	}
}
