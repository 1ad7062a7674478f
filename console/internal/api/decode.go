package api

import (
	"bytes"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/url"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/oncepost/oncepost/console/internal/access"
	"github.com/oncepost/oncepost/console/internal/params"
	"github.com/oncepost/oncepost/console/internal/repair"
)

var wildcard = regexp.MustCompile(`\{(\w+)\}`)

// PathNames returns the wildcards of a route's path.
func PathNames(path string) (names []string) {
	for _, match := range wildcard.FindAllStringSubmatch(path, -1) {
		names = append(names, match[1])
	}
	return names
}

func pathValues(r *http.Request) url.Values {
	values := url.Values{}
	for _, name := range PathNames(r.Pattern) {
		values.Set(name, r.PathValue(name))
	}
	return values
}

func decodeURL(r *http.Request, input any) error {
	values, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return access.Problemf(http.StatusBadRequest, "The query is malformed: %v.", err)
	}
	maps.Copy(values, pathValues(r))
	return params.Decode(values, input)
}

// decodeRepair reads the body as JSON whatever its Content-Type, since curl -d calls it a form.
func decodeRepair(r *http.Request, kind repair.Kind) (request repair.Request, submission repair.Submission, err error) {
	if r.URL.RawQuery != "" { // a filter that was ignored would widen the repair
		return request, submission, access.Problemf(http.StatusBadRequest, "A repair takes its arguments in a JSON body, not in the query.")
	}
	members, err := readObject(r)
	if err != nil {
		return request, submission, err
	}
	fromPath := pathValues(r)
	request, err = repair.NewRequest(kind, func(arguments any) error {
		fields := fieldsOf(arguments, &submission)
		for name := range fromPath {
			delete(fields, name)
		}
		for _, name := range slices.Sorted(maps.Keys(members)) {
			field, known := fields[name]
			if !known {
				return access.Problemf(http.StatusBadRequest, "The body has no member %.100q here. It may have: %s.", name, strings.Join(slices.Sorted(maps.Keys(fields)), ", "))
			}
			if err := decodeMember(members[name], field); err != nil {
				return access.Problemf(http.StatusBadRequest, "%s: %v.", name, err)
			}
			// Names are trimmed, so a blank one would be no filter. A key can be any bytes, and a reason has its own check.
			if field.Kind() == reflect.String && strings.TrimSpace(field.String()) == "" && name != "key" && name != "reason" {
				return access.Problemf(http.StatusBadRequest, "%s: it is blank; give it a value.", name)
			}
		}
		return params.Decode(fromPath, arguments)
	})
	return request, submission, err
}

func readObject(r *http.Request) (members map[string]jsontext.Value, err error) {
	body, err := io.ReadAll(r.Body)
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return nil, err
	}
	if body = bytes.TrimSpace(bytes.TrimPrefix(body, []byte("\ufeff"))); err == nil && len(body) > 0 {
		err = json.Unmarshal(body, &members)
	}
	if err != nil {
		return nil, access.Problemf(http.StatusBadRequest, `The body must be a JSON object, such as {"reason": "..."}: %v.`, err)
	}
	return members, nil
}

func fieldsOf(pointers ...any) map[string]reflect.Value {
	fields := map[string]reflect.Value{}
	for _, pointer := range pointers {
		value := reflect.ValueOf(pointer).Elem()
		for name, field := range params.Fields(value.Type()) {
			fields[name] = value.FieldByIndex(field.Index)
		}
	}
	return fields
}

// decodeMember takes a lone value for a list of one. It refuses what is null or empty, as
// from an unset variable, since that would drop a filter or a plan and so widen the repair.
func decodeMember(value jsontext.Value, field reflect.Value) error {
	isList := field.Kind() == reflect.Slice && field.Type().Elem().Kind() != reflect.Uint8
	if value.Kind() == 'n' {
		return errors.New("it is null; give it a value, or leave it out")
	}
	if isList && value.Kind() != '[' {
		value = slices.Concat([]byte("["), value, []byte("]"))
	}
	if err := json.Unmarshal(value, field.Addr().Interface(), json.RejectUnknownMembers(true)); err != nil {
		return err
	}
	if (field.Kind() == reflect.Slice || field.Kind() == reflect.String) && field.Len() == 0 {
		return errors.New("it is empty; give it a value")
	}
	return nil
}
