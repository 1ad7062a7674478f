package inboxhttp

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"

	"github.com/oncepost/oncepost/internal/identity"
	"github.com/oncepost/oncepost/internal/request"
	"github.com/oncepost/oncepost/internal/safetext"
)

// incoming is a request, with who sent it and what its body says.
type incoming struct {
	request        *http.Request
	tenant, caller string
	keyPerCaller   bool
	memory         *reservation

	// raw is what could be read from the request, and body is the content: raw
	// decompressed, or the form that middleware in front has parsed.
	raw, body []byte
	// encodings are those of the Content-Encoding that body still has.
	encodings []string
	// maybeDrained is set for an empty body that may not have been sent empty.
	maybeDrained bool
}

// authenticate returns what it knows even with an error, for the log.
func (m *Middleware) authenticate(r *http.Request, keyPerCaller bool) (in *incoming, err error) {
	in = &incoming{request: r, memory: &reservation{budgets: m.budgets}}
	if in.tenant, err = checkedName("tenant", m.config.Tenant(r)); err != nil || m.config.Caller == nil {
		return in, err
	}
	in.keyPerCaller = keyPerCaller
	in.caller, err = checkedName("caller", m.config.Caller(r))
	return in, err
}

func checkedName(what, name string) (string, error) {
	if err := safetext.Check("the "+what, name, identity.MaxName); err != nil {
		return "", &Problem{Status: http.StatusUnauthorized, Detail: fmt.Sprintf("The request's credentials name no usable %s: %s.", what, err)}
	}
	return name, nil
}

// context tells the inbox who sent the request. A named caller brings its
// credentials too, for a key that it used before the route named callers.
func (in *incoming) context(key string, fingerprintV1 []byte) context.Context {
	return request.With(in.request.Context(), &request.Details{
		Sender:       request.Sender{Caller: in.caller, Credentials: credentialDigests(in.request, in.tenant, key)},
		KeyPerCaller: in.keyPerCaller, FingerprintV1: fingerprintV1,
	})
}

// forHandler returns a request whose body is the content, unread.
func (in *incoming) forHandler(ctx context.Context) *http.Request {
	r := in.request.WithContext(ctx)
	r.Body, r.ContentLength = io.NopCloser(bytes.NewReader(in.body)), int64(len(in.body))
	if r.Header["Content-Encoding"] != nil {
		r.Header = r.Header.Clone()
		r.Header.Del("Content-Length")
		r.Header.Del("Content-Encoding")
		for _, encoding := range in.encodings {
			r.Header.Add("Content-Encoding", encoding)
		}
	}
	return r
}

// removeUploads deletes the temporary files of a form that was parsed on a copy
// of the request. The server deletes only those of the original.
func (in *incoming) removeUploads(copied *http.Request) {
	if form := copied.MultipartForm; form != nil && form != in.request.MultipartForm {
		_ = form.RemoveAll() // the answer does not depend on it
	}
}
