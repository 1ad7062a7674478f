package pages

import (
	"bytes"
	"encoding/json"
	"mime"
	"net/http"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/oncepost/oncepost/internal/safetext"
)

// shownBytes is how much of a value a page shows. The rest is a download away.
const shownBytes = 16 << 10

// span is a run of text, or the escapes that stand for bytes which are not text.
type span struct {
	Text     string
	IsEscape bool
}

// spansOf keeps line feeds and tabs. It escapes invalid UTF-8, and control, bidirectional and invisible characters.
func spansOf(text string) (spans []span) {
	start, inEscape := 0, false
	endSpan := func(end int) {
		if run := text[start:end]; inEscape {
			spans = append(spans, span{safetext.Escape(run), true})
		} else if run != "" {
			spans = append(spans, span{run, false})
		}
	}
	for i := 0; i < len(text); {
		r, size := utf8.DecodeRuneInString(text[i:])
		if isText := r == '\n' || r == '\t' || strconv.IsPrint(r) && (r != utf8.RuneError || size > 1); isText == inEscape {
			endSpan(i)
			start, inEscape = i, !isText
		}
		i += size
	}
	endSpan(len(text))
	return spans
}

func escapeUnprintable(text string) string {
	var out strings.Builder
	for _, s := range spansOf(text) {
		out.WriteString(s.Text)
	}
	return out.String()
}

// cut ends text at a character's start, at or before limit bytes.
func cut(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	for back := 1; back < utf8.UTFMax && limit > 0 && !utf8.RuneStart(text[limit]); back++ {
		limit--
	}
	return text[:limit]
}

// shorten gives stored text or bytes on one line.
func shorten(limit int, value any) string {
	text := textOf(value)
	if len(text) > limit {
		return safetext.Escape(cut(text, limit)) + "…"
	}
	return safetext.Escape(text)
}

// stored is a value as a page shows it.
type stored struct {
	Label, Download   string
	Size              int
	IsNull            bool
	IsCut, IsIndented bool
	Spans             []span
}

// storedOf takes the address from which all of the value can be had, or "".
func storedOf(label, download string, value []byte) stored {
	s := stored{Label: label, Download: download, Size: len(value), IsNull: value == nil, IsCut: len(value) > shownBytes}
	// Indenting changes only the space between tokens, so numbers and escapes stay as they were written.
	var indented bytes.Buffer
	if !s.IsCut && !bytes.ContainsAny(value, "\r\n") && json.Indent(&indented, value, "", "  ") == nil && indented.Len() <= 4*shownBytes {
		s.IsIndented, s.Spans = indented.Len() != len(value), spansOf(indented.String())
		return s
	}
	s.Spans = spansOf(cut(string(value[:min(len(value), shownBytes+1)]), shownBytes))
	return s
}

// download answers with exact bytes, which a browser saves and never shows.
func download(filename string, content []byte) page {
	return page{instead: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/octet-stream")
		w.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": filename}))
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(content))
	})}
}
