package registry

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
)

type jsonSchema struct{ root *jsonschema.Schema }

// rootURL stands for the schema itself, which has no address.
const rootURL = "registry://schemas/(schema)"

// Producers disagree on what these allow, and the later drafts make them mere notes.
var uncheckedFormats = strings.Fields(`date date-time time duration period email hostname ipv4 ipv6 uuid semver
	uri uri-reference uri-template iri iri-reference json-pointer relative-json-pointer`)

func parseJSONSchema(text *schemaText) (*jsonSchema, error) {
	compiler := jsonschema.NewCompiler()
	compiler.DefaultDraft(jsonschema.Draft7) // as in Confluent's registry
	compiler.UseLoader(referenceLoader(text.imports))
	compiler.UseRegexpEngine(compilePattern)
	for _, name := range uncheckedFormats {
		compiler.RegisterFormat(&jsonschema.Format{Name: name, Validate: func(any) error { return nil }})
	}
	parsed, err := jsonschema.UnmarshalJSON(strings.NewReader(text.Schema.Schema))
	if err != nil {
		return nil, err
	}
	if err := compiler.AddResource(rootURL, parsed); err != nil {
		return nil, err
	}
	root, err := compiler.Compile(rootURL)
	if err != nil {
		return nil, err
	}
	return &jsonSchema{root}, nil
}

// compilePattern lets everything match a pattern that Go cannot compile, such as one
// that looks ahead. Refusing the schema would stop every message that has it.
func compilePattern(pattern string) (jsonschema.Regexp, error) {
	if compiled, err := regexp.Compile(pattern); err == nil {
		return compiled, nil
	}
	return regexp.MustCompile(""), nil
}

// referenceLoader finds a $ref among the schema's references. Unlike the library's own loader, it opens no file.
type referenceLoader []importedSchema

func (l referenceLoader) Load(address string) (any, error) {
	if unescaped, err := url.PathUnescape(address); err == nil {
		address = unescaped
	}
	// A relative name has been joined to the $id of the schema that has it. The longest that fits is meant.
	var found importedSchema
	for _, imported := range l {
		if (address == imported.Name || strings.HasSuffix(address, "/"+strings.TrimLeft(imported.Name, "./"))) && len(imported.Name) > len(found.Name) {
			found = imported
		}
	}
	if found.Name == "" {
		return nil, errors.New("it is not one of the schema's references")
	}
	return jsonschema.UnmarshalJSON(strings.NewReader(found.text))
}

func (s *jsonSchema) read(f frame) (document, error) {
	if err := checkJSONSize(f.payload); err != nil {
		return nil, err
	}
	value, err := jsonschema.UnmarshalJSON(bytes.NewReader(f.payload))
	if err != nil {
		return nil, fmt.Errorf("it is not one JSON value: %w", err)
	}
	if err := s.root.Validate(value); err != nil {
		return nil, brokenRule(err)
	}
	d := &jsonDocument{schema: s.root, encoded: f.payload, value: value}
	// A topic with several types has a schema that only lists them.
	if branches := slices.Concat(s.root.OneOf, s.root.AnyOf); len(s.root.Properties) == 0 {
		if i := slices.IndexFunc(branches, func(b *jsonschema.Schema) bool { return b.Validate(value) == nil }); i >= 0 && titleOf(branches[i]) != "" {
			d.schema = branches[i]
		}
	}
	d.title = titleOf(d.schema)
	return d, nil
}

func titleOf(s *jsonschema.Schema) string {
	if s.Title == "" && s.Ref != nil {
		return s.Ref.Title
	}
	return s.Title
}

// brokenRule names the place and the rule. The library's own text quotes the value, which an operator may not be allowed to see.
func brokenRule(err error) error {
	invalid, is := errors.AsType[*jsonschema.ValidationError](err)
	if !is {
		return err
	}
	for len(invalid.Causes) > 0 && len(invalid.ErrorKind.KeywordPath()) == 0 || isReference(invalid) {
		invalid = invalid.Causes[0]
	}
	place := "/" + strings.Join(invalid.InstanceLocation, "/")
	if required, is := invalid.ErrorKind.(*kind.Required); is {
		return fmt.Errorf("%q lacks the required %q", place, required.Missing)
	}
	return fmt.Errorf("%q breaks the rule %q", place, strings.Join(invalid.ErrorKind.KeywordPath(), "/"))
}

func isReference(invalid *jsonschema.ValidationError) bool {
	_, is := invalid.ErrorKind.(*kind.Reference)
	return is && len(invalid.Causes) > 0
}

// Validation multiplies a number out, so its digits and its exponent are bounded. A double needs 324.
const maxNumberDigits = 400

// checkJSONSize also refuses a name that is given twice, and invalid UTF-8.
func checkJSONSize(encoded []byte) error {
	decoder := jsontext.NewDecoder(bytes.NewBuffer(encoded))
	for count := 0; ; {
		token, err := decoder.ReadToken()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		open, read := decoder.StackIndex(decoder.StackDepth())
		if isName := open == '{' && read%2 == 1; !isName && token.Kind() != '}' && token.Kind() != ']' {
			count++
		}
		switch {
		case decoder.StackDepth() > maxDepth:
			return errTooDeep
		case count > maxValues:
			return errTooManyValues
		case token.Kind() == '0' && isHuge(token.String()):
			return fmt.Errorf("a number's digits or exponent are over the limit of %d", maxNumberDigits)
		}
	}
}

func isHuge(number string) bool {
	e := strings.IndexAny(number, "eE")
	if e < 0 || len(number) > maxNumberDigits {
		return len(number) > maxNumberDigits
	}
	exponent, err := strconv.Atoi(number[e+1:])
	return err != nil || exponent > maxNumberDigits || exponent < -maxNumberDigits
}
