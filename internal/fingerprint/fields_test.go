package fingerprint_test

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/oncepost/oncepost/internal/fingerprint"
)

// Stored receipts depend on these bytes.
func TestAJoinedFingerprintIsGoldenAndGivesBackVersion1(t *testing.T) {
	for text, want := range map[string]string{
		`{"Sent":1,"to":"a","amount":30}`: `{"amount":3e1,"to":"a"}`,
		`{"to":"a","Amount":30}`:          "{\"to\":\"a\"}\n#decoded {\"amount\":3e1,\"to\":\"a\"}\n",
		`{"total":30}`:                    "{}\n#decoded {\"total\":3e1}\n",
		`{"to":{"n":1,"N":2}}`:            "{\"to\":{\"N\":2,\"n\":1}}\n#decoded {\"to\":{\"n\":1,\"N\":2}}\n",
	} {
		decoded, exact, err := fingerprint.Decoded([]byte(text), "amount", "to")
		require.NoError(t, err)
		require.Equal(t, want, string(fingerprint.Join(decoded, exact)))
		v1, err := fingerprint.JSON([]byte(text), "amount", "to")
		require.NoError(t, err)
		require.Equal(t, string(v1), string(fingerprint.V1([]byte(want))))
	}
}

func TestTextsWithOneFingerprintDecodeAlikeInGo(t *testing.T) {
	type payment struct {
		Stake int
		Card  struct{ N int }
	}
	members := rapid.SliceOfN(rapid.SampledFrom([]string{
		`"stake":1`, `"stake":2`, `"Stake":1`, `"STAKE":2`, `"ſtake":3`, `"sta\u212ae":4`, `"sta_ke":5`, `"sent":1`,
		`"card":{"n":1,"N":2}`, `"card":{"N":2,"n":1}`, `"Card":{"n":3}`,
	}), 0, 4)
	rapid.Check(t, func(t *rapid.T) {
		fields := rapid.SampledFrom([][]string{nil, {"stake", "card"}, {"Stake", "card.n"}}).Draw(t, "fields")
		first := members.Draw(t, "first")
		var fingerprints [2][]byte
		var decoded [2]payment
		for i, list := range [][]string{first, rapid.OneOf(members, rapid.Permutation(first)).Draw(t, "second")} {
			text := []byte("{" + strings.Join(list, ",") + "}")
			var err error
			if fingerprints[i], _, err = fingerprint.Decoded(text, fields...); err != nil {
				return // a name is repeated exactly
			}
			require.NoError(t, json.Unmarshal(text, &decoded[i]))
		}
		if bytes.Equal(fingerprints[0], fingerprints[1]) {
			require.Equal(t, decoded[0], decoded[1])
		}
	})
}
