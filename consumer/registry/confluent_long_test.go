//go:build long

package registry_test

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"flag"
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"

	"github.com/oncepost/oncepost/consumer/registry"
	"github.com/oncepost/oncepost/examples/protobuf/shoppb"
	"github.com/oncepost/oncepost/internal/harness/servers"
)

const confluentVersion = "2.16.1"

var update = flag.Bool("update", false, "rewrite testdata/confluent.json")

func TestConfluentsSerializersAndOursReadEachOther(t *testing.T) {
	f := newFixture(t)
	records := exchangeWithConfluent(t, f.URL())
	require.Len(t, records, 10)
	if !*update {
		return
	}
	api, err := sr.NewClient(sr.URLs(f.URL()))
	require.NoError(t, err)
	schemas, err := api.AllSchemas(sr.WithParams(t.Context(), sr.SubjectPrefix("theirs-")))
	require.NoError(t, err)
	text, err := json.MarshalIndent(recording{schemas, records}, "", " ")
	require.NoError(t, err)
	require.NoError(t, os.WriteFile("testdata/confluent.json", append(text, '\n'), 0o644))
}

func TestApicurioServesAsTheRegistry(t *testing.T) {
	t.Parallel()
	apicurio, err := servers.StartApicurio(t.Context())
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, apicurio.Close()) })
	require.Len(t, exchangeWithConfluent(t, apicurio.URL), 5)

	client, err := registry.New(registry.Config{URL: apicurio.URL})
	require.NoError(t, err)
	_, err = registry.Avro[Order](client)(&kgo.Record{Value: prefix(999)})
	require.ErrorContains(t, err, "does not have schema 999")
}

// exchangeWithConfluent has each side read what the other wrote, and returns Confluent's records.
func exchangeWithConfluent(t *testing.T, url string) (theirs []recorded) {
	client, err := registry.New(registry.Config{URL: url})
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(runSerializers(t, "write", url, nil), &theirs))
	checkConfluentsRecords(t, client, theirs)

	avroEncoder, err := registry.AvroEncoder[fullOrder](t.Context(), client, registry.EncoderConfig{Topic: "ours-avro", Subject: "theirs-avro-value"})
	require.NoError(t, err)
	jsonEncoder, err := registry.JSONEncoder[Order](t.Context(), client, registry.EncoderConfig{Topic: "ours-json", Schema: `{"type": "object", "properties": {"ID": {"type": "string"}}}`})
	require.NoError(t, err)
	protoEncoder, err := registry.ProtobufEncoder[shoppb.Order](t.Context(), client, registry.EncoderConfig{Topic: "ours-protobuf", Subject: "theirs-protobuf-second-value"})
	require.NoError(t, err)
	ours, err := json.Marshal([]recorded{
		{Name: "avro", Value: encode(t, avroEncoder, avroOrder).Value},
		{Name: "json", Value: encode(t, jsonEncoder, Order{"o-1", 30}).Value},
		{Name: "protobuf", Value: encode(t, protoEncoder, protoOrder).Value},
	})
	require.NoError(t, err)
	require.JSONEq(t, `[
		{"id": "o-1", "total": 30, "price": "12.50", "placed_at": "2026-03-01 12:00:00+00:00", "note": "für dich"},
		{"ID": "o-1", "Total": 30},
		{"id": "o-1", "total": "30", "labels": {"gift": "yes"}, "placedAt": "2026-03-01T12:00:00Z", "lines": [{"item": "book", "count": 2}]}
	]`, string(runSerializers(t, "read", url, ours)))
	return theirs
}

func runSerializers(t *testing.T, mode, url string, input []byte) []byte {
	python, err := servers.Python(t.Context(), "confluent-kafka-"+confluentVersion, "confluent-kafka[avro,json,protobuf]=="+confluentVersion)
	require.NoError(t, err)
	descriptor, err := proto.Marshal(protodesc.ToFileDescriptorProto(shoppb.File_shop_proto))
	require.NoError(t, err)
	cmd := exec.CommandContext(t.Context(), python, "testdata/serializers.py", mode, url, base64.StdEncoding.EncodeToString(descriptor))
	cmd.Stdin, cmd.Stderr = bytes.NewReader(input), t.Output()
	output, err := cmd.Output()
	require.NoError(t, err)
	return output
}
