package api_test

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/oncepost/oncepost/cmd/ledger/internal/api"
)

var (
	hash  = fmt.Sprintf("%x", sha256.Sum256([]byte("secret")))
	entry = `{"sha256": "` + hash + `", "tenant": "café", "roles": ["write"]}`
	clean = "[\n" + entry + "\n]\n"
)

func edited(old, with string) string { return strings.ReplaceAll(clean, old, with) }

func TestATokensFileReadsTheSameHoweverItWasSaved(t *testing.T) {
	want, err := api.ParseTokens([]byte(clean))
	require.NoError(t, err)
	require.Equal(t, "café", want[sha256.Sum256([]byte("secret"))].Tenant)
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	require.NoError(t, err)
	for _, file := range []string{
		utf16, "\ufeff" + clean, edited("\n", "\r\n"), edited(hash, strings.ToUpper(hash)+" "), edited("write", " Write"), edited("sha256", "SHA256"),
	} {
		got, err := api.ParseTokens([]byte(file))
		require.NoError(t, err)
		require.Equal(t, want, got)
	}
}

func TestAWrongTokensFileIsRefusedWithItsCause(t *testing.T) {
	for file, cause := range map[string]string{
		"[]":                            "no token",
		entry:                           "JSON array",
		"[" + entry + ",]":              "invalid character ','",
		"[" + entry + "," + entry + "]": "entry 2: an earlier entry has the same token",
		edited(hash, "secret"):          "64 hex digits",
		edited(hash, fmt.Sprintf("%x", sha256.Sum256(nil))): "empty token",
		edited("roles", "role"):                             `unknown object member name "role"`,
		edited("write", "admin"):                            `"admin" is none of`,
		edited("café", ""):                                  "the tenant must be",
		edited("café", "café "):                             "spaces around",
		edited("é", "\xe9"):                                 "invalid UTF-8",
		"\ufeff" + edited("é", "\xe9"):                      "invalid UTF-8",
	} {
		_, err := api.ParseTokens([]byte(file))
		require.ErrorContains(t, err, cause)
		require.NotContains(t, err.Error(), "secret")
	}
}
