package pages

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
)

func addAwkwardTexts(f *testing.F) {
	for _, text := range []string{
		"", "plain", "\nleading", "a\nb\n", "a\r\nb\r\n", "a\r\nb\n", "a\rb", "a\r\r\nb", "\x00\xff\xfe", `back\slash \xff \n`, "\\\xff", " padded ",
		`"quoted"`, `"a\n"`, `"\"a\\n\""`, "é\u202e\u200b\u00a0\ufffd\U000e0001", "tab\there", "\xe2\x82", "`raw\n`",
	} {
		f.Add(text)
	}
}

// submitted is what a browser sends for the text of a textarea.
func submitted(text string) string {
	return strings.NewReplacer("\r\n", "\r\n", "\r", "\r\n", "\n", "\r\n", "\x00", "\ufffd").Replace(strings.ToValidUTF8(text, "\ufffd"))
}

func FuzzAValueComesBackFromItsTextareaExactly(f *testing.F) {
	addAwkwardTexts(f)
	f.Fuzz(func(t *testing.T, value string) {
		s := spellingOf([]byte(value))
		back, err := s.read(submitted(escapeUnprintable(s.write([]byte(value)))))
		require.NoError(t, err)
		require.Equal(t, value, string(back))
	})
}

func FuzzBytesComeBackFromAFieldExactly(f *testing.F) {
	addAwkwardTexts(f)
	f.Fuzz(func(t *testing.T, exact string) {
		line := typed(exact)
		require.NotContains(t, line, "\n")
		require.Equal(t, exact, untyped(" "+submitted(escapeUnprintable(line))+" "))
	})
}

func TestOrdinaryTextIsEditedWithNoEscapes(t *testing.T) {
	require.Equal(t, lineFeeds, spellingOf([]byte("{\n\t\"path\": \"C:\\\\é\"\n}")))
	require.Equal(t, carriageReturns, spellingOf([]byte("a\r\nb")))
}

func TestALongValueIsCutBetweenCharacters(t *testing.T) {
	shown := storedOf("Value", "", []byte(strings.Repeat("€", shownBytes)))
	require.True(t, shown.IsCut)
	require.Len(t, shown.Spans, 1)
	require.Equal(t, shownBytes/3, utf8.RuneCountInString(shown.Spans[0].Text))
}
