package pages

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/oncepost/oncepost/console/internal/access"
	"github.com/oncepost/oncepost/console/internal/repair"
	"github.com/oncepost/oncepost/internal/admin"
)

const (
	// editedBytes is the largest value that is edited in the page. A larger one is downloaded, and sent back as a file.
	editedBytes = 256 << 10
	// Headers beyond these limits stay as they are.
	editedHeaders, editedHeaderBytes = 200, 8 << 10
)

type editForm struct {
	Record admin.RecordDetail
	Edits  string
	// Spelling is empty if the value is too large for Text.
	Spelling          spelling
	Text              string
	Headers           []headerField
	NewName, NewValue string
	OnlyThisOffset    bool
	Refusal           *access.Problem
}

type headerField struct {
	Name, Line string
	Remove     bool
	// IsFixed is set for one that is too large for the page, or that its name does not identify.
	IsFixed bool
}

// FixedHeaders counts those that the form leaves out.
func (f editForm) FixedHeaders() (count int) {
	for _, h := range f.Headers {
		if h.IsFixed {
			count++
		}
	}
	return count
}

// editPreview is what the plan of an edit shows of the content.
type editPreview struct{ Before, After admin.Content }

func (r *request) editForm() (editForm, error) {
	if err := r.viewer.Require(access.Repair, access.Payloads); err != nil {
		return editForm{}, err
	}
	record, err := r.record()
	form := editForm{Record: record, Edits: strconv.Itoa(record.Edits)}
	if len(record.Value) <= editedBytes {
		form.spell(record.Value)
	}
	uses := map[string]int{}
	for _, h := range record.Headers {
		uses[foldName(h.Name)]++
	}
	for i, h := range record.Headers {
		field := headerField{Name: h.Name}
		field.IsFixed = i >= editedHeaders || len(h.Value) > editedHeaderBytes || uses[foldName(h.Name)] > 1 || !isHeaderName(h.Name)
		if !field.IsFixed {
			field.Line = typed(string(h.Value))
		}
		form.Headers = append(form.Headers, field)
	}
	return form, err
}

func (f editForm) page() page {
	return page{Template: "edit", Section: "/quarantine", Title: "Edit and retry", Data: f}
}

func editPage(r *request) (page, error) {
	form, err := r.editForm()
	return form.page(), err
}

// planEdit shows the plan, or else the form again with all that was typed.
func (s *server) planEdit(r *request) (page, error) {
	form, err := r.editForm()
	if err != nil {
		return form.page(), err
	}
	var p page
	values, preview, err := form.read(r)
	if err == nil {
		p, err = s.plan(r, repair.QuarantineEdit, values, planForm{Edit: &preview})
	}
	if err != nil {
		form.Refusal = access.Explain(r.viewer, err)
		p = form.page()
		p.status = form.Refusal.Status
	}
	return p, nil
}

// read takes in the submitted fields, and returns the repair's values. They name only what was
// changed, so that everything else keeps its bytes whatever a browser has made of them.
func (f *editForm) read(r *request) (values url.Values, preview editPreview, err error) {
	// All of it fits in memory, so that no stored content is left in a temporary file.
	if err := r.ParseMultipartForm(2 * admin.MaxEditBytes); err != nil {
		return nil, preview, access.Problemf(http.StatusBadRequest, "the form could not be read; a value and its headers may have %d MiB: %v", admin.MaxEditBytes>>20, err)
	}
	// The form keeps the count that it was made with, so that sending it again cannot overwrite another's edit.
	if f.Edits = r.PostFormValue("edits"); f.Edits != strconv.Itoa(f.Record.Edits) {
		f.Text = strings.ReplaceAll(r.PostFormValue("value"), "\r\n", "\n")
		return nil, preview, access.Problemf(http.StatusConflict, "somebody has edited this record since you opened it; copy what you need, and open it again")
	}
	values = url.Values{"id": {fmt.Sprint(f.Record.ID)}, "edits": {f.Edits}}
	preview.Before = admin.Content{Value: f.Record.Value, Headers: f.Record.Headers}
	var valueErr, headersErr error
	preview.After.Value, valueErr = f.readValue(r)
	preview.After.Headers, headersErr = f.readHeaders(r, values)
	switch {
	case bytes.Equal(preview.After.Value, f.Record.Value):
		preview.After.Value = f.Record.Value // an empty field leaves a null as it is
	case len(preview.After.Value) == 0:
		values.Set("empty_value", "true")
	default:
		values.Set("value_base64", base64.StdEncoding.EncodeToString(preview.After.Value))
	}
	if f.OnlyThisOffset = r.PostForm.Has("only_this_offset"); f.OnlyThisOffset {
		values.Set("only_this_offset", "true")
	}
	return values, preview, cmp.Or(valueErr, headersErr)
}

func (f *editForm) readValue(r *request) ([]byte, error) {
	value := f.Record.Value
	if f.Spelling != "" {
		var err error
		f.Spelling, f.Text = spelling(r.PostFormValue("spelling")), strings.ReplaceAll(r.PostFormValue("value"), "\r\n", "\n")
		if value, err = f.Spelling.read(f.Text); err != nil {
			return nil, err
		}
		f.spell(value) // what was typed may need escapes, should the form be shown again
	}
	file, _, err := r.FormFile("file")
	if errors.Is(err, http.ErrMissingFile) {
		return value, nil
	} else if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(file)
}

func (f *editForm) spell(value []byte) {
	f.Spelling = spellingOf(value)
	f.Text = f.Spelling.write(value)
}

func (f *editForm) readHeaders(r *request, values url.Values) (after []admin.Header, err error) {
	for i, header := range f.Record.Headers {
		field, n := &f.Headers[i], strconv.Itoa(i)
		was := field.Line
		if !field.IsFixed {
			field.Line, field.Remove = typed(untyped(r.PostFormValue("header"+n))), r.PostForm.Has("remove"+n)
		}
		if field.Remove {
			values.Add("remove_header", header.Name)
			continue
		}
		if field.Line != was {
			header.Value = []byte(untyped(field.Line))
			setHeader(values, header)
		}
		after = append(after, header)
	}
	added := admin.Header{Name: untyped(r.PostFormValue("new_name")), Value: []byte(untyped(r.PostFormValue("new_value")))}
	f.NewName, f.NewValue = typed(added.Name), typed(string(added.Value))
	switch {
	case added.Name == "" && len(added.Value) == 0:
		return after, nil
	case !isHeaderName(added.Name):
		return nil, access.Problemf(http.StatusBadRequest, `the new header needs a name, with no "=" in it`)
	case slices.ContainsFunc(f.Headers, func(h headerField) bool { return foldName(h.Name) == foldName(added.Name) }):
		return nil, access.Problemf(http.StatusBadRequest, "the record has a header %q already; change that one", added.Name)
	}
	setHeader(values, added)
	return append(after, added), nil
}

func setHeader(values url.Values, h admin.Header) {
	values.Add("header_base64", base64.StdEncoding.EncodeToString(append([]byte(h.Name+"="), h.Value...)))
}

// foldName gives one spelling for the names that an edit takes for the same.
func foldName(name string) string { return strings.ToLower(strings.TrimSpace(name)) }

// isHeaderName reports whether the name can be given as NAME=VALUE.
func isHeaderName(name string) bool {
	return name != "" && !strings.Contains(name, "=") && !needsQuotes(name)
}
