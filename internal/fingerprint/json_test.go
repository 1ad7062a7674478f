package fingerprint_test

import (
	"bytes"
	"encoding/json"
	"maps"
	"math/big"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/internal/fingerprint"
)

// Stored receipts depend on these bytes.
var golden = map[string][]string{
	`3e1`:                 {`30`, `30.0`, `3e1`, `3E+1`, `300e-1`, `0.03e0003`, " 30\r\n", "\ufeff30"},
	`0`:                   {`0`, `-0`, `0.000`, `0e99999999999999999999999`},
	`-125e-2`:             {`-1.25`, `-1.250`, `-12.5e-1`},
	`9007199254740993`:    {`9007199254740993`, `9.007199254740993e15`},
	`9007199254740992`:    {`9007199254740992`},
	`1e999999999`:         {`1e999999999`, `10e999999998`},
	`"30"`:                {`"30"`, `"\u0033\u0030"`},
	`"é/<😀\n\u0000\""`:    {`"é/<😀\n\u0000\""`, `"\u00E9\/\u003c\ud83d\ude00\u000a\u0000\u0022"`},
	`[1,[],{},null,true]`: {`[ 1, [ ], { }, null, true ]`},
	`[2,1]`:               {`[2,1]`},
	`{"a":{"x":",","y":2},"a b":1,"b":false}`: {
		`{"b":false,"a b":1,"a":{"y":2,"x":","}}`, "{\n\t\"\\u0061\": {\"x\": \",\", \"y\": 2.0}, \"a b\": 1, \"b\": false}",
	},
}

func TestSpellingsOfOneValueGiveItsGoldenBytes(t *testing.T) {
	for want, spellings := range golden {
		for _, spelling := range spellings {
			got, err := fingerprint.JSON([]byte(spelling))
			require.NoError(t, err, spelling)
			require.Equal(t, want, string(got), spelling)
		}
	}
}

func TestOnlyNamedTopLevelFieldsCount(t *testing.T) {
	for text, want := range map[string]string{
		`{"sent":1,"b":{"sent":2},"\u0061":"\n"}`: `{"a":"\n","b":{"sent":2}}`,
		`{"a":null,"sent":[{"b":1}]}`:             `{"a":null}`,
		`{"sent":1}`:                              `{}`,
	} {
		got, err := fingerprint.JSON([]byte(text), "b", "a")
		require.NoError(t, err)
		require.Equal(t, want, string(got))
	}
	_, err := fingerprint.JSON([]byte(`[1]`), "a")
	require.ErrorContains(t, err, "must be an object")
}

func nested(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }

func TestAmbiguousOrOversizedJSONIsRefusedWithItsCause(t *testing.T) {
	_, err := fingerprint.JSON([]byte(nested(fingerprint.MaxDepth)))
	require.NoError(t, err)
	for text, cause := range map[string]string{
		` `:                               "empty",
		`{"b":1,"\u0062":1}`:              "duplicate",
		"{\"b\":\"\xff\"}":                "invalid UTF-8",
		`{"b":"\ud800"}`:                  "surrogate",
		`{"a":1} {}`:                      "more follows",
		`{"a":[1,`:                        "unexpected EOF",
		`{1:2}`:                           "must be a string",
		`{"a":01}`:                        "invalid character",
		nested(fingerprint.MaxDepth + 1):  "limit of 64",
		strings.Repeat(`{"b":`, 1<<20):    "limit of 64",
		"1e" + strings.Repeat("9", 1<<20): "exponent",
	} {
		for _, fields := range [][]string{nil, {"a"}} {
			_, err := fingerprint.JSON([]byte(text), fields...)
			require.ErrorContains(t, err, cause, "%.40s", text)
		}
	}
}

var longExponent = regexp.MustCompile(`[eE][-+]?\d{4}`)

// FuzzJSON holds the fingerprint against encoding/json and math/big.
func FuzzJSON(f *testing.F) {
	for want, spellings := range golden {
		for _, spelling := range spellings {
			f.Add([]byte(want), []byte(spelling))
			f.Add([]byte(`3e1`), []byte(spelling))
		}
	}
	f.Fuzz(func(t *testing.T, a, b []byte) {
		ofA, errA := fingerprint.JSON(a)
		ofB, errB := fingerprint.JSON(b)
		a, b = bytes.TrimPrefix(a, []byte("\ufeff")), bytes.TrimPrefix(b, []byte("\ufeff"))
		if errA == nil || !strings.Contains(errA.Error(), "limit") {
			require.Equal(t, jsontext.Value(a).IsValid(), errA == nil, errA)
		}
		if errA != nil || longExponent.Match(a) {
			return
		}
		require.True(t, same(decode(t, a), decode(t, ofA)), "%s became %s", a, ofA)
		if errB == nil && !longExponent.Match(b) {
			require.Equal(t, same(decode(t, a), decode(t, b)), bytes.Equal(ofA, ofB))
		}
	})
}

func decode(t *testing.T, text []byte) (value any) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	require.NoError(t, decoder.Decode(&value))
	return value
}

func same(a, b any) bool {
	switch a := a.(type) {
	case map[string]any:
		b, ok := b.(map[string]any)
		return ok && maps.EqualFunc(a, b, same)
	case []any:
		b, ok := b.([]any)
		return ok && slices.EqualFunc(a, b, same)
	case json.Number:
		b, ok := b.(json.Number)
		x, _ := new(big.Rat).SetString(string(a))
		y, _ := new(big.Rat).SetString(string(b))
		return ok && x.Cmp(y) == 0
	}
	return a == b
}

func BenchmarkJSON(b *testing.B) {
	value := []byte(`{"message_id": "0b7e1c52-8f0a-4d55-9d4e-0c6a3f1b2a77", "account_id": "acc-1", "delta": 30, "tenant": "default"}`)
	b.SetBytes(int64(len(value)))
	b.ReportAllocs()
	for b.Loop() {
		if _, err := fingerprint.JSON(value); err != nil {
			b.Fatal(err)
		}
	}
}
