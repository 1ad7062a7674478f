package pages

import (
	"fmt"
	"maps"
	"net/url"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/oncepost/oncepost/console/internal/access"
	"github.com/oncepost/oncepost/internal/safetext"
)

// link returns the address of a path of the console, with a query of names and values.
// Stored names always go in the query: a path cannot hold "..", and proxies rewrite its slashes.
func (r *request) link(path string, pairs ...any) string { return r.address(path, url.Values{}, pairs) }

// filtered is link with this page's filters. An empty value removes one.
func (r *request) filtered(path string, pairs ...any) string {
	return r.address(path, r.filters(), pairs)
}

// filterNames are the parameters that lists are filtered by. Others, such as the cursor, are not passed on.
var filterNames = []string{
	"consumer", "topic", "partition", "key", "tenant", "message_id", "with_reason", "cause", "cause_id", "since", "until",
	"hold", "held", "prefix", "overdue", "state", "kind", "search", "record_id", "id",
}

func (r *request) filters() url.Values {
	filters := maps.Clone(r.query)
	maps.DeleteFunc(filters, func(name string, _ []string) bool { return !slices.Contains(filterNames, name) })
	return filters
}

func (r *request) address(path string, values url.Values, pairs []any) string {
	for pair := range slices.Chunk(pairs, 2) {
		name := fmt.Sprint(pair[0])
		if text := textOf(pair[1]); text != "" {
			values.Set(name, text)
		} else {
			values.Del(name)
		}
	}
	query := url.Values{}
	for name, list := range values {
		for _, value := range list {
			query.Add(name, typed(value))
		}
	}
	return strings.TrimSuffix(access.Base(r.Request)+path+"?"+query.Encode(), "?")
}

// textOf gives bytes as they are, follows a pointer, and gives nothing for nil.
func textOf(value any) string {
	switch v := reflect.Indirect(reflect.ValueOf(value)); {
	case !v.IsValid():
		return ""
	case v.Kind() == reflect.Slice && v.Type().Elem().Kind() == reflect.Uint8:
		return string(v.Bytes())
	default:
		return fmt.Sprint(v.Interface())
	}
}

// typed writes any bytes as a line that a form's field can hold, and a person can type: as they are
// where that is possible, and otherwise as a quoted Go string, such as "a\xff". [untyped] reverses it.
func typed(exact string) string {
	if needsQuotes(exact) {
		return strconv.Quote(exact)
	}
	return exact
}

// untyped drops the spaces that come with pasting. Quotes that were not needed are part of the text, as in a JSON key.
func untyped(line string) string {
	line = strings.TrimSpace(line)
	if exact, err := strconv.Unquote(line); err == nil && line[0] == '"' && needsQuotes(exact) {
		return exact
	}
	return line
}

func needsQuotes(exact string) bool {
	return safetext.Escape(exact) != exact || untyped(exact) != exact
}

// untypedValues leaves out empty values, which are fields that nobody filled in.
func untypedValues(values url.Values) url.Values {
	exact := url.Values{}
	for name, list := range values {
		for _, line := range list {
			if value := untyped(line); value != "" {
				exact.Add(name, value)
			}
		}
	}
	return exact
}
