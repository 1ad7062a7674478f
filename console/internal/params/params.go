// Package params fills a struct from a query string or a form, by its fields' JSON names.
package params

import (
	"cmp"
	"encoding"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/oncepost/oncepost/console/internal/access"
)

// Fields returns a struct's fields by their JSON names, with those of the structs that it embeds.
func Fields(t reflect.Type) map[string]reflect.StructField {
	fields := map[string]reflect.StructField{}
	for _, field := range reflect.VisibleFields(t) {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" && name != "-" {
			fields[name] = field
		}
	}
	return fields
}

// Decode refuses a name that the struct lacks, since a misspelt filter would match too much.
// It ignores empty values, which a form sends for the fields that were left blank.
func Decode(values url.Values, pointer any) error {
	fields := Fields(reflect.TypeOf(pointer).Elem())
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if _, known := fields[name]; !known {
			return access.Problemf(http.StatusBadRequest, "There is no parameter %.100q here. There are: %s.", name,
				cmp.Or(strings.Join(slices.Sorted(maps.Keys(fields)), ", "), "none"))
		}
	}
	return DecodeKnown(values, pointer)
}

// DecodeKnown is [Decode] for values that have other names too.
func DecodeKnown(values url.Values, pointer any) error {
	target := reflect.ValueOf(pointer).Elem()
	for name, field := range Fields(target.Type()) {
		texts := slices.DeleteFunc(slices.Clone(values[name]), func(text string) bool { return text == "" })
		if len(texts) == 0 {
			continue
		}
		if err := setAll(target.FieldByIndex(field.Index), texts); err != nil {
			return access.Problemf(http.StatusBadRequest, "%s: %v.", name, err)
		}
	}
	return nil
}

func setAll(field reflect.Value, texts []string) error {
	if field.Kind() != reflect.Slice || field.Type().Elem().Kind() == reflect.Uint8 {
		if len(slices.Compact(texts)) > 1 {
			return errors.New("give it once")
		}
		return set(field, texts[0])
	}
	if field.Type().Elem() != reflect.TypeFor[string]() { // free text may have commas of its own
		texts = strings.Split(strings.Join(texts, ","), ",")
	}
	field.Set(reflect.MakeSlice(field.Type(), len(texts), len(texts)))
	for i, text := range texts {
		if err := set(field.Index(i), text); err != nil {
			return err
		}
	}
	return nil
}

func set(field reflect.Value, text string) error {
	if parser, is := field.Addr().Interface().(encoding.TextUnmarshaler); is {
		return parser.UnmarshalText([]byte(text))
	}
	switch field.Kind() {
	case reflect.Pointer:
		field.Set(reflect.New(field.Type().Elem()))
		return set(field.Elem(), text)
	case reflect.String:
		field.SetString(text)
	case reflect.Slice:
		decoded, err := base64.StdEncoding.DecodeString(strings.TrimSpace(text))
		if err != nil {
			return fmt.Errorf("it is not base64: %w", err)
		}
		field.SetBytes(decoded)
	case reflect.Bool:
		switch strings.ToLower(strings.TrimSpace(text)) {
		case "true", "1", "on", "yes":
			field.SetBool(true)
		case "false", "0", "off", "no":
		default:
			return fmt.Errorf("%.100q is neither true nor false", text)
		}
	default:
		number, err := strconv.ParseInt(strings.TrimSpace(text), 10, field.Type().Bits())
		if err != nil {
			return fmt.Errorf("%.100q is not a whole number of %d bits", text, field.Type().Bits())
		}
		field.SetInt(number)
	}
	return nil
}
