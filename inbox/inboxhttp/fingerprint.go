package inboxhttp

import (
	"bytes"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/oncepost/oncepost/internal/fingerprint"
)

// fingerprints returns a request's fingerprint, and the one that schema version 1
// gave it, which is nil if that version refused it. Both are stored formats: changing
// either turns repeats into conflicts.
func fingerprints(in *incoming, fields []string) (current, v1 []byte, err error) {
	address := originalURL(in.request)
	query, err := url.ParseQuery(address.RawQuery)
	if err != nil {
		return nil, nil, badRequest(fmt.Sprintf("The query string is malformed: %.200s.", err))
	}
	line := fmt.Appendf(nil, "%s %s?%s\n", in.request.Method, url.PathEscape(address.Path), query.Encode())
	mediaType, boundary := contentType(in.request)
	decoded, exact, jsonErr := fingerprint.Decoded(in.body, fields...)
	content, err := in.canonicalBody(decoded, jsonErr, mediaType, boundary, fields)
	if err != nil {
		return nil, nil, err
	}

	if !bytes.Equal(in.raw, in.body) {
		exact, jsonErr = fingerprint.JSON(in.raw, fields...)
	}
	switch required := needsJSON(in.raw, mediaType, fields); {
	case jsonErr == nil && (required || isObjectOrArray(exact)):
		v1 = slices.Concat(line, exact)
	case !required:
		v1 = slices.Concat(line, in.raw)
	}
	return append(line, content...), v1, nil
}

// canonicalBody returns the body's part of the fingerprint. json and jsonErr are the result of reading it as JSON.
func (in *incoming) canonicalBody(json []byte, jsonErr error, mediaType, boundary string, fields []string) ([]byte, error) {
	required := needsJSON(in.body, mediaType, fields)
	// Clients such as curl send JSON under another type unless told otherwise.
	if jsonErr == nil && (required || isObjectOrArray(json)) {
		return json, nil
	}
	var form []byte
	problem, cause := "The body is not usable JSON: %.300s.", jsonErr
	switch {
	case mediaType == "application/x-www-form-urlencoded" && !looksLikeJSON(in.body):
		problem = "The form is malformed: %.300s."
		form, cause = canonicalForm(in.body, fields)
	case strings.HasPrefix(mediaType, "multipart/"):
		problem = "The multipart body is malformed: %.300s."
		form, cause = canonicalMultipart(in.body, boundary, fields)
	}
	switch {
	case cause == nil:
		return form, nil
	case !required:
		return in.body, nil
	case len(in.encodings) > 0:
		return nil, &Problem{Status: http.StatusUnsupportedMediaType,
			Detail: fmt.Sprintf("The Content-Encoding %.40q is not supported; use gzip, deflate or none.", in.encodings[len(in.encodings)-1])}
	}
	return nil, badRequest(fmt.Sprintf(problem, cause))
}

func canonicalForm(body []byte, fields []string) ([]byte, error) {
	form, err := url.ParseQuery(string(body))
	chosen := maps.Clone(form)
	maps.DeleteFunc(chosen, func(name string, _ []string) bool { return !fingerprint.Chooses(fields, name) })
	if len(chosen) > 0 {
		form = chosen
	}
	return []byte(form.Encode()), err
}

// needsJSON reports whether a body that is no form is an error unless it is JSON.
func needsJSON(body []byte, mediaType string, fields []string) bool {
	return len(fields) > 0 || len(body) > 0 && isJSON(mediaType)
}

func isObjectOrArray(canonical []byte) bool { return canonical[0] == '{' || canonical[0] == '[' }

// looksLikeJSON keeps broken JSON under curl's default type from being read as a form.
func looksLikeJSON(body []byte) bool {
	body = bytes.TrimLeft(body, "\ufeff \t\r\n")
	return len(body) > 0 && isObjectOrArray(body)
}
