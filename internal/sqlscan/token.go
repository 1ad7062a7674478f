package sqlscan

import (
	"regexp"
	"strings"
)

type kind int

const (
	end kind = iota
	// A word is a keyword, a number or a name without quotes, in lower case.
	word
	quotedName
	literal
	// An escaped literal has backslash escapes, so its text is not its value.
	escapedLiteral
	// A parameter's text is its number.
	parameter
	symbol
)

type token struct {
	kind kind
	text string
}

func (t token) is(text string) bool { return t.text == text && (t.kind == word || t.kind == symbol) }

func (t token) isName() bool { return t.kind == word || t.kind == quotedName }

func (t token) isOneOf(texts ...string) bool {
	for _, text := range texts {
		if t.is(text) {
			return true
		}
	}
	return false
}

type tokens []token

// at gives the end token for an index outside ts.
func (ts tokens) at(i int) token {
	if i < 0 || i >= len(ts) {
		return token{}
	}
	return ts[i]
}

var dollarTag = regexp.MustCompile(`^\$([A-Za-z_\x{80}-\x{10FFFF}][\w\x{80}-\x{10FFFF}]*)?\$`)

// tokenize follows PostgreSQL's lexical rules, and drops comments.
func tokenize(sql string) (ts tokens) {
	for sql != "" {
		var next token
		if next, sql = nextToken(sql); next.kind != end {
			ts = append(ts, next)
		}
	}
	return ts
}

func nextToken(sql string) (next token, rest string) {
	switch c := sql[0]; {
	case c <= ' ':
		return token{}, sql[1:]
	case strings.HasPrefix(sql, "--"):
		if i := strings.IndexAny(sql, "\r\n"); i >= 0 {
			rest = sql[i:]
		}
		return token{}, rest
	case strings.HasPrefix(sql, "/*"):
		return token{}, afterComment(sql)
	case c == '\'':
		return quoted(literal, sql, false)
	case c == '"':
		return quoted(quotedName, sql, false)
	case strings.HasPrefix(sql, "e'"), strings.HasPrefix(sql, "E'"):
		if next, rest = quoted(literal, sql[1:], true); strings.Contains(next.text, `\`) {
			next.kind = escapedLiteral
		}
		return next, rest
	case c == '$':
		if tag := dollarTag.FindString(sql); tag != "" {
			text, rest, _ := strings.Cut(sql[len(tag):], tag)
			return token{literal, text}, rest
		}
		rest = strings.TrimLeft(sql[1:], "0123456789")
		return token{parameter, sql[1 : len(sql)-len(rest)]}, rest
	case inWord(c):
		n := 1
		for n < len(sql) && (inWord(sql[n]) || sql[n] == '$') {
			n++
		}
		return token{word, lowerASCII(sql[:n])}, sql[n:]
	}
	return token{symbol, sql[:1]}, sql[1:]
}

func inWord(c byte) bool {
	return c == '_' || c >= 0x80 || '0' <= c && c <= '9' || 'a' <= c|0x20 && c|0x20 <= 'z'
}

// lowerASCII folds as PostgreSQL does, which leaves other letters alone.
func lowerASCII(s string) string {
	return strings.Map(func(r rune) rune {
		if 'A' <= r && r <= 'Z' {
			return r | 0x20
		}
		return r
	}, s)
}

// quoted reads up to the quote that matches sql[0]. A doubled quote stands for one.
func quoted(k kind, sql string, backslashes bool) (next token, rest string) {
	quote := sql[:1]
	for i := 1; i < len(sql); i++ {
		switch {
		case backslashes && sql[i] == '\\', strings.HasPrefix(sql[i:], quote+quote):
			i++
		case sql[i] == sql[0]:
			return token{k, strings.ReplaceAll(sql[1:i], quote+quote, quote)}, sql[i+1:]
		}
	}
	return token{k, sql[1:]}, ""
}

// afterComment skips a block comment, which may hold others.
func afterComment(sql string) string {
	depth := 0
	for i := 0; i+1 < len(sql); i++ {
		switch sql[i : i+2] {
		case "/*":
			depth, i = depth+1, i+1
		case "*/":
			if depth, i = depth-1, i+1; depth == 0 {
				return sql[i+1:]
			}
		}
	}
	return ""
}
