package registry_test

import (
	"context"
	"encoding/binary"
	"fmt"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"
	"github.com/twmb/avro"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/oncepost/oncepost/consumer"
	"github.com/oncepost/oncepost/consumer/registry/registrytest"
	"github.com/oncepost/oncepost/internal/fingerprint"
)

type fields = map[string]any

type fixture struct {
	*registrytest.Registry
	t        testing.TB
	subjects int
}

func newFixture(t *testing.T) *fixture {
	t.Parallel()
	return fixtureOn(t)
}

func fixtureOn(t testing.TB) *fixture { return &fixture{Registry: registrytest.New(t), t: t} }

// register returns the prefix of a value that has the schema.
func (f *fixture) register(format sr.SchemaType, text string, references ...sr.SchemaReference) []byte {
	f.subjects++
	id, _, err := f.RegisterSchema(fmt.Sprint("subject-", f.subjects), sr.Schema{Type: format, Schema: text, References: references})
	require.NoError(f.t, err)
	return prefix(id)
}

// reference registers a schema for others to import.
func (f *fixture) reference(name string, format sr.SchemaType, text string, references ...sr.SchemaReference) sr.SchemaReference {
	_, version, err := f.RegisterSchema(name, sr.Schema{Type: format, Schema: text, References: references})
	require.NoError(f.t, err)
	return sr.SchemaReference{Name: name, Subject: name, Version: version}
}

func prefix(id int) []byte { return binary.BigEndian.AppendUint32([]byte{0}, uint32(id)) }

func (f *fixture) avro(schema string, value any) *kgo.Record {
	encoded, err := avro.MustParse(schema).AppendEncode(f.register(sr.TypeAvro, schema), value)
	require.NoError(f.t, err)
	return &kgo.Record{Value: encoded}
}

func (f *fixture) raw(format sr.SchemaType, schema, payload string, references ...sr.SchemaReference) *kgo.Record {
	return &kgo.Record{Value: append(f.register(format, schema, references...), payload...)}
}

// record is the Avro schema of a record in the namespace "shop".
func record(name, fields string) string {
	return `{"type": "record", "namespace": "shop", "name": "` + name + `", "fields": [` + fields + `]}`
}

// fingerprintOf returns what the decoder gives a consumer to compare.
func fingerprintOf[T any](t *testing.T, decode func(*kgo.Record) (T, error), r *kgo.Record) string {
	t.Helper()
	offered := fingerprint.Offered{Value: r.Value}
	r.Context = fingerprint.WithOffer(t.Context(), &offered)
	_, err := decode(r)
	require.NoError(t, err)
	require.NotEmpty(t, offered.Content)
	return string(offered.Content)
}

// echo stores each value as its message's result.
func echo[T any](decode func(*kgo.Record) (T, error)) consumer.Handler {
	return consumer.Handle(decode, func(_ context.Context, _ pgx.Tx, m *consumer.Message[T]) error {
		m.SetResult(fmt.Append(nil, m.Value))
		return nil
	})
}

func failure[T any](_ T, err error) error { return err }
