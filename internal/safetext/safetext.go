// Package safetext makes bytes from outside fit for a terminal, a log or a text column.
package safetext

import (
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"
)

const maxErrorBytes = 2000

// Escape writes invalid UTF-8 and unprintable characters as Go escapes.
func Escape(text string) string {
	var out strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if strconv.IsPrint(r) && (r != utf8.RuneError || size > 1) {
			out.WriteString(text[:size])
		} else {
			quoted := strconv.Quote(text[:size])
			out.WriteString(quoted[1 : len(quoted)-1])
		}
		text = text[size:]
	}
	return out.String()
}

// Error returns err's text, escaped and cut short.
func Error(err error) string {
	text := err.Error()
	if len(text) > maxErrorBytes {
		text = text[:maxErrorBytes] + "..."
	}
	return Escape(text)
}

// Check refuses a name that is empty, longer than limit bytes, or not text
// that PostgreSQL can store.
func Check(what, text string, limit int) error {
	switch {
	case text == "":
		return fmt.Errorf("%s is empty", what)
	case len(text) > limit:
		return fmt.Errorf("%s is %d bytes long, over the limit of %d", what, len(text), limit)
	case !utf8.ValidString(text):
		return fmt.Errorf("%s is not valid UTF-8", what)
	case strings.IndexByte(text, 0) >= 0:
		return fmt.Errorf("%s contains a NUL byte", what)
	}
	return nil
}
