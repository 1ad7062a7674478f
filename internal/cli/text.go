package cli

import (
	"cmp"
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"time"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/oncepost/oncepost/internal/prose"
	"github.com/oncepost/oncepost/internal/safetext"
)

// Text writes a value for a person, escaped, as [Table.Row] does.
func Text(value any) string {
	if pointer := reflect.ValueOf(value); pointer.Kind() == reflect.Pointer {
		if pointer.IsNil() {
			return "-"
		}
		if _, isError := value.(error); !isError {
			value = pointer.Elem().Interface()
		}
	}
	var text string
	switch v := value.(type) {
	case nil:
	case []byte:
		text = string(v)
	case time.Time:
		if !v.IsZero() {
			text = v.UTC().Format(time.RFC3339)
		}
	case time.Duration:
		text = prose.Duration(v)
	default:
		text = fmt.Sprint(v)
	}
	return cmp.Or(safetext.Escape(text), "-")
}

// Shorten cuts text to about limit bytes, for a table's cell.
func Shorten(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	for back := 1; back < utf8.UTFMax && limit > 0 && !utf8.RuneStart(text[limit]); back++ {
		limit--
	}
	return text[:limit] + "..."
}

// Quote makes text one word of a command that is suggested to a person.
func Quote(text string) string { return safetext.ShellWord(text) }

// printableJSON escapes what JSON allows in a string but a terminal acts on,
// such as C1 controls and changes of direction.
func printableJSON(line string) string {
	var out strings.Builder
	for _, r := range line {
		if strconv.IsPrint(r) {
			out.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	return out.String()
}
