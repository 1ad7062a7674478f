package inboxhttp

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"net/url"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/oncepost/oncepost/internal/pg"
)

var errDrained = &Problem{Status: http.StatusInternalServerError,
	Detail: "The request's body was drained, wholly or in part, before it reached inboxhttp, so a repeat cannot be told from other content. " +
		"Nothing was changed. Middleware in front must put back in r.Body what it reads."}

var errMaybeDrained = errors.New("the body is empty and has no Content-Length, so it may have been drained before it reached inboxhttp")

// readBody sets raw, body, encodings and maybeDrained. Middleware in front may have read
// ("drained") the body or parsed it as a form, and then the content is rebuilt or refused.
func (in *incoming) readBody(w http.ResponseWriter, limit int64) (err error) {
	r := in.request
	if r.ContentLength > limit {
		return tooLarge("The body", limit)
	}
	body := http.MaxBytesReader(w, cmp.Or(r.Body, io.ReadCloser(http.NoBody)), limit)
	in.raw, err = in.memory.readAll(r.Context(), body, limit)
	closed := errors.Is(err, http.ErrBodyReadAfterClose)
	switch {
	case overLimit(err):
		return tooLarge("The body", limit)
	case errors.Is(err, errNoMemory):
		return err
	case err != nil && !closed:
		return badRequest("The body did not arrive whole; send the request again with the same key.")
	}

	switch {
	// Parsing a multipart form leaves its last bytes unread, which can look like a whole body.
	case r.MultipartForm != nil && len(r.MultipartForm.Value)+len(r.MultipartForm.File) > 0:
		in.body, err = in.memory.buildContent(r.Context(), limit, func(limit int64) ([]byte, error) { return encodeMultipart(r, limit) })
	case len(in.raw) == 0 && len(r.PostForm) > 0 && r.ContentLength <= maxEncodedLength(r.PostForm):
		in.body, err = in.memory.buildContent(r.Context(), limit, func(int64) ([]byte, error) { return []byte(r.PostForm.Encode()), nil })
		// Encode may escape more than the client did, so a length that was declared is the one that counts.
		if r.ContentLength < 0 && int64(len(in.body)) > limit {
			err = tooLarge("The body", limit)
		}
	case closed || !isWholeBody(r, in.raw):
		err = errDrained
	default:
		// With no Content-Length, a drained body reads like an empty one. A Content-Type suggests that one was sent.
		in.maybeDrained = r.ContentLength < 0 && len(in.raw) == 0 && r.Header.Get("Content-Type") != ""
		in.body, err = in.memory.buildContent(r.Context(), limit, func(limit int64) (content []byte, err error) {
			content, in.encodings, err = decompress(in.raw, r.Header.Values("Content-Encoding"), limit)
			return content, err
		})
	}
	return err
}

// isWholeBody reports whether read, what was left in the request's body, is all of it.
func isWholeBody(r *http.Request, read []byte) bool {
	if int64(len(read)) >= r.ContentLength {
		return true
	}
	// Middleware may have replaced the body with a shorter one and left the old
	// length. Two such cases cannot be the rest of a partly read body: a whole JSON
	// object, and plain text where gzip was declared.
	if mediaType, _ := contentType(r); isJSON(mediaType) && jsontext.Value(read).Kind() == '{' && jsontext.Value(read).IsValid() {
		return true
	}
	return strings.EqualFold(r.Header.Get("Content-Encoding"), "gzip") && len(read) > 0 && utf8.Valid(read) && !bytes.ContainsRune(read, 0)
}

// explainIfDrained turns an error that an empty body would explain into one that names the likely cause.
func (in *incoming) explainIfDrained(err error) error {
	if !in.maybeDrained || pg.FaultOf(err) != pg.Message {
		return err
	}
	if problem, ok := errors.AsType[*Problem](err); ok && problem.Status != http.StatusBadRequest {
		return err
	}
	return fmt.Errorf("%w: %w", &Problem{Status: problemOf(err).Status, Detail: "The request failed, and nothing was changed; " + errMaybeDrained.Error() + "."}, err)
}

// maxEncodedLength is the length of a form with all but its letters and digits escaped.
// If the body was longer than that, part of it was drained before the form was parsed.
func maxEncodedLength(form url.Values) int64 {
	encoded := form.Encode()
	length := len(encoded) + len("&\r\n")
	for _, unescaped := range []string{"+", "-", ".", "_", "~"} {
		length += 2 * strings.Count(encoded, unescaped)
	}
	return int64(length)
}

func contentType(r *http.Request) (mediaType, boundary string) {
	mediaType, parameters, _ := mime.ParseMediaType(r.Header.Get("Content-Type"))
	return mediaType, parameters["boundary"]
}

func isJSON(mediaType string) bool {
	return mediaType == "application/json" || strings.HasSuffix(mediaType, "+json")
}

func overLimit(err error) bool {
	_, over := errors.AsType[*http.MaxBytesError](err)
	return over
}

func tooLarge(what string, limit int64) *Problem {
	return &Problem{Status: http.StatusRequestEntityTooLarge, Detail: fmt.Sprintf("%s is over the limit of %d bytes.", what, limit)}
}

// copyAtMost appends from to out, and stops early if that takes out past limit.
func copyAtMost(out *bytes.Buffer, from io.Reader, limit int64) error {
	_, err := out.ReadFrom(http.MaxBytesReader(nil, io.NopCloser(from), limit-int64(out.Len())))
	return err
}
