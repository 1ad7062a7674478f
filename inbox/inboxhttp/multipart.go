package inboxhttp

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"mime"
	"mime/multipart"
	"net/http"
	"slices"

	"github.com/oncepost/oncepost/internal/fingerprint"
)

// maxParts is the limit of net/http's own parser.
const maxParts = 1000

// part is one part of a multipart body, with its headers and content in canonical form.
type part struct {
	name      string
	canonical []byte
}

// canonicalMultipart is the same for any boundary. A form's fields are sorted by
// name, as a handler finds them by name; parts with one name or none keep their order.
func canonicalMultipart(body []byte, boundary string, fields []string) ([]byte, error) {
	var parts []part
	for reader := multipart.NewReader(bytes.NewReader(body), boundary); ; {
		next, err := reader.NextRawPart()
		if err == io.EOF && len(parts) > 0 { //nolint:errorlint // a wrapped EOF is a body that was cut short
			break
		}
		if err != nil {
			return nil, err
		}
		if len(parts) == maxParts {
			return nil, fmt.Errorf("it has more than the limit of %d parts", maxParts)
		}
		canonical, err := canonicalPart(next)
		if err != nil {
			return nil, err
		}
		parts = append(parts, part{next.FormName(), canonical})
	}
	chosen := func(p part) bool { return fingerprint.Chooses(fields, p.name) }
	if slices.ContainsFunc(parts, chosen) {
		parts = slices.DeleteFunc(parts, func(p part) bool { return !chosen(p) })
	}
	slices.SortStableFunc(parts, func(a, b part) int { return cmp.Compare(a.name, b.name) })
	out := []byte("multipart\n")
	for _, p := range parts {
		out = append(fmt.Appendf(out, "%d\n", len(p.canonical)), p.canonical...)
	}
	return out, nil
}

func canonicalPart(p *multipart.Part) ([]byte, error) {
	header := http.Header(p.Header).Clone()
	header.Del("Content-Length")
	if kind, parameters, err := mime.ParseMediaType(header.Get("Content-Disposition")); err == nil {
		header.Set("Content-Disposition", mime.FormatMediaType(kind, parameters))
	}
	var out bytes.Buffer
	_ = header.Write(&out) // a Buffer takes everything
	out.WriteString("\r\n")
	_, err := out.ReadFrom(p)
	return out.Bytes(), err
}

// encodeMultipart makes a body of the form that middleware in front has parsed.
func encodeMultipart(r *http.Request, limit int64) ([]byte, error) {
	var out bytes.Buffer
	writer := multipart.NewWriter(&out)
	_, boundary := contentType(r)
	if err := writer.SetBoundary(boundary); err != nil {
		return nil, badRequest(fmt.Sprintf("The multipart boundary is not usable: %s.", err))
	}
	form := r.MultipartForm
	for _, name := range slices.Sorted(maps.Keys(form.Value)) {
		for _, value := range form.Value[name] {
			_ = writer.WriteField(name, value) // a Buffer takes everything
		}
	}
	var err error
	for _, name := range slices.Sorted(maps.Keys(form.File)) {
		for _, file := range form.File[name] {
			_, _ = writer.CreatePart(file.Header) // the part's content goes straight to out
			err = errors.Join(err, copyUpload(&out, file, limit))
		}
	}
	_ = writer.Close()
	if overLimit(err) || int64(out.Len()) > limit {
		return nil, tooLarge("The body", limit)
	}
	return out.Bytes(), err
}

func copyUpload(out *bytes.Buffer, upload *multipart.FileHeader, limit int64) error {
	file, err := upload.Open()
	if err != nil {
		return fmt.Errorf("read an upload that middleware in front has parsed: %w", err)
	}
	defer file.Close()
	return copyAtMost(out, file, limit)
}
