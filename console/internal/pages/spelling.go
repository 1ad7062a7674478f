package pages

import (
	"net/http"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/oncepost/oncepost/console/internal/access"
)

// spelling is how a value is written in a textarea. A browser sends every line
// end of one as CRLF, and replaces bytes that are not text.
type spelling string

const (
	// lineFeeds and carriageReturns are for text whose lines all end in LF, or all in CRLF.
	lineFeeds       spelling = "lf"
	carriageReturns spelling = "crlf"
	// escapes is for any bytes. A backslash is doubled, and what is not text is a Go escape.
	escapes spelling = "escapes"
)

// spellingOf returns the plainest that gives the value back exactly.
func spellingOf(value []byte) spelling {
	for _, s := range []spelling{lineFeeds, carriageReturns} {
		text := s.write(value)
		if back, _ := s.read(text); escapeUnprintable(text) == text && string(back) == string(value) {
			return s
		}
	}
	return escapes
}

func (s spelling) write(value []byte) string {
	if s == escapes {
		return escapeUnprintable(strings.ReplaceAll(string(value), `\`, `\\`))
	}
	return strings.ReplaceAll(string(value), "\r\n", "\n")
}

func (s spelling) read(text string) ([]byte, error) {
	text = strings.ReplaceAll(text, "\r\n", "\n")
	switch s {
	case lineFeeds:
		return []byte(text), nil
	case carriageReturns:
		return []byte(strings.ReplaceAll(text, "\n", "\r\n")), nil
	}
	value := []byte{}
	for rest := text; rest != ""; {
		r, isCharacter, tail, err := strconv.UnquoteChar(rest, 0)
		if err != nil {
			line := 1 + strings.Count(text[:len(text)-len(rest)], "\n")
			return nil, access.Problemf(http.StatusBadRequest, `line %d has a backslash that starts no escape, at %s; write a backslash as \\, and a byte as \xff`, line, shorten(12, rest))
		}
		if rest = tail; isCharacter {
			value = utf8.AppendRune(value, r)
		} else {
			value = append(value, byte(r))
		}
	}
	return value, nil
}
