package admin

import (
	"slices"
	"strings"
)

// ChangeHeaders removes some of a record's headers, and sets others in place of those with their names.
// It matches names in any case, as a consumer does.
func ChangeHeaders(present, set []Header, remove []string) ([]Header, error) {
	named := func(name string) func(Header) bool {
		return func(h Header) bool { return strings.EqualFold(strings.TrimSpace(h.Name), strings.TrimSpace(name)) }
	}
	if len(set)+len(remove) > maxEditHeaders {
		return nil, invalidf("an edit may change %d headers at most", maxEditHeaders)
	}
	headers, set := slices.Clone(present), slices.Clone(set)
	for _, name := range remove {
		if !slices.ContainsFunc(present, named(name)) {
			return nil, invalidf("nothing was changed: the record has no header %.40q", name)
		}
		headers = slices.DeleteFunc(headers, named(name))
	}
	// New values take the place of the first header that they replace, so that setting a header to what it is changes nothing.
	for len(set) > 0 {
		isSame := named(set[0].Name)
		values := slices.DeleteFunc(slices.Clone(set), func(h Header) bool { return !isSame(h) })
		place := slices.IndexFunc(headers, isSame)
		if place < 0 {
			place = len(headers)
		}
		headers, set = slices.Insert(slices.DeleteFunc(headers, isSame), place, values...), slices.DeleteFunc(set, isSame)
	}
	return headers, nil
}
