package consumer_test

import (
	"encoding/json"
	"errors"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/consumer"
)

func decodes[T any](t *testing.T, want T, r *kgo.Record) {
	t.Helper()
	got, err := consumer.JSON[T](r)
	require.NoError(t, err, "%s", r.Value)
	require.Equal(t, want, got, "%s", r.Value)
}

func refuses[T any](t *testing.T, cause, value string) {
	t.Helper()
	_, err := consumer.JSON[T](carrying(value))
	require.ErrorContains(t, err, cause, value)
}

// price has its own names, and a default.
type price struct {
	Cents    int
	Currency string
}

func (p *price) UnmarshalJSON(data []byte) error {
	written := struct {
		Amount   int
		Currency string
	}{Currency: "EUR"}
	err := json.Unmarshal(data, &written)
	*p = price{written.Amount, written.Currency}
	return err
}

// unwrapping opens Connect's envelope itself.
type unwrapping struct{ payment }

func (u *unwrapping) UnmarshalJSON(data []byte) error {
	var envelope struct{ Payload *payment }
	if err := json.Unmarshal(data, &envelope); err != nil || envelope.Payload == nil {
		return errors.Join(err, errors.New("no payload"))
	}
	u.payment = *envelope.Payload
	return nil
}

// signal cares only that something came.
type signal struct{ Seen bool }

func (s *signal) UnmarshalJSON([]byte) error {
	s.Seen = true
	return nil
}

func TestJSONReadsTheDataOfAnEnvelope(t *testing.T) {
	const data = `{"amount": 30}`
	event := inEvent("e", `"data": `+data)
	for _, r := range []*kgo.Record{
		carrying(inConnect(data)),
		carrying("\xef\xbb\xbf" + `{"p\u0061yload": ` + data + `, "schema": null}`),
		carrying(inConnect(`"{\"amount\": 30}"`)),
		carrying(event),
		carrying(event, "content-type", "application/json"),
		carrying(event, "Content-Type", ` "Application/CloudEvents+JSON; charset=UTF-8"`),
		carrying(`{"id": "e", "data": `+data+`}`, "content-type", `"application\/cloudevents+json"`),
		carrying(inEvent("e", `"data_base64": "eyJhbW91bnQiOjMwfQ=="`)),
		carrying(inEvent("e", `"data": `+inConnect(data))),
		carrying(inEvent("e", `"data": `+inConnect(data)), "content-type", "application/cloudevents+json"),
		carrying(inConnect(event)),
	} {
		decodes(t, payment{30}, r)
		decodes(t, &payment{30}, r)
		decodes(t, price{30, "EUR"}, r)
		decodes(t, map[string]int{"amount": 30}, r)
	}
	decodes(t, json.RawMessage(data), carrying(event))
	decodes(t, "text", carrying(inConnect(`"text"`)))
	decodes(t, []int{1}, carrying(inEvent("e", `"data": [1]`)))

	type order struct {
		ID, Type string
		Amount   int
	}
	decodes(t, order{Amount: 30}, carrying(event))
	refuses[order](t, "none of the fields", inEvent("e", `"data": {"total": 30}`))
	refuses[order](t, "null or empty", inEvent("e", `"subject": "s"`))
	refuses[order](t, "null or empty", inEvent("e", `"data": null`))
	refuses[order](t, "null or empty", inConnect(`null`))
	refuses[order](t, "CloudEvent is not valid", inEvent("e", `"data_base64": "!"`))
	refuses[order](t, "duplicate", inConnect(`{"amount": 1, "amount": 2}`))

	opened, err := consumer.Data(carrying(event))
	require.NoError(t, err)
	require.JSONEq(t, data, string(opened))
}

func TestJSONGivesTheEnvelopeToATypeThatDescribesIt(t *testing.T) {
	type connect struct{ Payload payment }
	decodes(t, connect{payment{30}}, carrying(inConnect(`{"amount": 30}`)))
	decodes(t, unwrapping{payment{30}}, carrying(inConnect(`{"amount": 30}`)))

	type event struct {
		ID, Subject string
		Data        struct{ ID, Subject string }
	}
	want := event{ID: "e"}
	want.Data.ID, want.Data.Subject = "o-1", "books"
	decodes(t, want, carrying(inEvent("e", `"data": {"id": "o-1", "subject": "books"}`)))
	decodes(t, payment{30}, carrying(inEvent("e", `"amount": 30`)))

	type document struct{ Schema, Payload string }
	decodes(t, document{"v1", "text"}, carrying(`{"schema": "v1", "payload": "text"}`))

	// These have such a field, and describe what is inside.
	type outboxRow struct {
		ID      int
		Payload json.RawMessage
	}
	decodes(t, outboxRow{7, json.RawMessage(`{}`)}, carrying(inConnect(`{"id": 7, "payload": {}}`)))
	type transfer struct {
		Amount int
		Data   json.RawMessage
	}
	decodes(t, transfer{Amount: 30}, carrying(inEvent("e", `"data": {"amount": 30}`)))
	type table struct{ Schema string }
	decodes(t, table{"public"}, carrying(inConnect(`{"schema": "public"}`)))
}

func TestJSONRefusesAnObjectWithNoneOfTheTypesFields(t *testing.T) {
	type tagged struct {
		payment
		Secret string `json:"-"`
		Note   string `json:"remark"`
	}
	const cause = "none of the fields"
	for _, value := range []string{`{"total": 30}`, `{"secret": "s", "note": "n", "payment": {"amount": 30}}`, `{"schema": {}, "payload": {"amount": 30}, "more": 1}`} {
		refuses[payment](t, cause, value)
		refuses[**payment](t, cause, value)
		refuses[tagged](t, cause, value)
		refuses[price](t, cause, value)
	}
	for _, value := range []string{`{}`, `{"amount": 0}`, `{"total": 30, "AMOUNT": null}`} {
		decodes(t, tagged{}, carrying(value))
		decodes(t, &payment{}, carrying(value))
		decodes(t, price{0, "EUR"}, carrying(value))
	}
	decodes(t, tagged{}, carrying(`{"remark": ""}`))

	other := carrying(`{"total":0}`)
	decodes(t, map[string]int{"total": 0}, other)
	decodes[any](t, map[string]any{"total": 0.0}, other)
	decodes(t, json.RawMessage(other.Value), other)
	decodes(t, struct{}{}, other)
	decodes(t, signal{true}, other)
}
