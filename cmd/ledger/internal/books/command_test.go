package books

import (
	"encoding/hex"
	"math"
	"math/big"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
)

func TestEverySpellingOfACommandMeansTheSame(t *testing.T) {
	for _, value := range []string{
		`{"account_id": "7", "delta": 30}`, `{"delta":30.0,"account_id":7}` + "\r\n", `{"account_id": "\u0037", "delta": 3e1, "note": [1]}`,
		`{"account_id": "7", "delta": "30"}`, `{"Account_ID": "7", "DELTA": " +3000E-2 "}`, "\xef\xbb\xbf" + `{"account_id":"7","delta":30}`,
	} {
		command, err := decode(kgo.StringRecord(value))
		require.NoError(t, err, value)
		require.Equal(t, Command{AccountID: "7", Delta: 30}, command, value)
	}
}

func TestABrokenCommandNamesItsCause(t *testing.T) {
	for members, want := range map[string]string{
		`"account_id": "a", "delta": 30.5`:                       "fraction",
		`"account_id": "a", "delta": 9007199254740993.0000001`:   "fraction",
		`"account_id": "a", "delta": 9223372036854775808`:        "out of the range",
		`"account_id": "a", "delta": 1e999999999`:                "out of the range",
		`"account_id": "a", "delta": "1,000"`:                    "not a number",
		`"account_id": "a", "delta": "0x10"`:                     "not a number",
		`"account_id": "a", "delta": -0.0`:                       "zero",
		`"account_id": "a", "delta": null`:                       "delta is missing",
		`"account_id": "a", "delta": 1, "Delta": 2`:              "duplicate",
		`"account_id": "a", "delta": 1, "payout_to": "b"`:        "needs a debit",
		`"account_id": "a", "delta": -1, "payout_to": ""`:        "payout_to must be",
		`"account_id": "a", "delta": -1, "payout_to": null`:      "payout_to is null",
		`"account_id": "a", "delta": 1, "payout_to": null`:       "payout_to is null",
		`"account_id": "a", "delta": -1, "payout_to": 7`:         "must be a string",
		`"account_id": "a", "delta": -1, "payout_to": "b\r\nc"`:  "control character U+000D",
		`"account_id": "a", "delta": -1, "payout_to": "b\u0085"`: "control character U+0085",
		`"account_id": "a", "delta": -1, "payout_to": "b\u202e"`: "control character U+202E",
		`"delta": 1`:                          "account_id is missing",
		`"account_id": 1.5, "delta": 1`:       "integer",
		`"account_id": "a\u0000", "delta": 1`: "NUL",
		`"account_id": "` + strings.Repeat("a", 256) + `", "delta": 1`: "1 to 255",
	} {
		_, err := decode(kgo.StringRecord("{" + members + "}"))
		require.ErrorContains(t, err, want, members)
	}
}

func TestTheFingerprintNeverChanges(t *testing.T) {
	command := Command{MessageID: "m", Tenant: "t", AccountID: "acc", Delta: -30, PayoutTo: "b"}
	require.Equal(t, "3b0361636362", hex.EncodeToString(command.Fingerprint()))
}

func TestARefusalChangesNothing(t *testing.T) {
	require.Equal(t, AccountMissing, apply(Command{Delta: 1}, nil).Reason)
	for _, c := range []struct {
		balance, delta int64
		want           Refusal
	}{{5, -6, InsufficientFunds}, {0, math.MinInt64, InsufficientFunds}, {1, math.MaxInt64, Overflow}} {
		a := account{balance: c.balance, version: 3}
		require.Equal(t, Change{Delta: c.delta, Balance: &c.balance, Reason: c.want}, apply(Command{Delta: c.delta}, &a))
		require.Equal(t, account{balance: c.balance, version: 3}, a)
	}
}

func FuzzADeltaIsNeverRounded(f *testing.F) {
	for _, seed := range []string{"30", "3e1", "-9223372036854775808.0", "0.1e1", "1e-1", "1e400"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, number string) {
		if delta, err := parseDelta([]byte(number)); err == nil && !strings.Contains(number, `"`) {
			exact, _, err := big.ParseFloat(strings.TrimSpace(number), 10, 8192, big.ToNearestEven)
			require.NoError(t, err)
			require.Equal(t, big.NewFloat(0).SetInt64(delta).Text('f', 200), exact.Text('f', 200))
		}
	})
}
