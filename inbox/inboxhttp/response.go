package inboxhttp

import (
	"bufio"
	"bytes"
	"net/http"
	"net/textproto"
	"strconv"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/oncepost/oncepost/inbox"
)

// A handler's response is stored much as HTTP writes it, so that an operator can
// read it: this prefix, the status, the headers, an empty line and the body.
const storedPrefix = "oncepost-http/1 "

// These headers describe one exchange, so the server writes them afresh for a replay.
var unstoredHeaders = map[string]bool{
	"Connection": true, "Content-Length": true, "Date": true, "Trailer": true, "Transfer-Encoding": true,
}

type response struct {
	status int
	header http.Header
	body   []byte
}

func (r *response) send(w http.ResponseWriter) {
	for name, values := range r.header {
		if name == "Set-Cookie" { // middleware in front may have set cookies too
			values = append(w.Header()[name], values...)
		}
		w.Header()[name] = values
	}
	w.WriteHeader(r.status)
	_, _ = w.Write(r.body) // a client that has gone will retry
}

func (r *response) encode() []byte {
	out := bytes.NewBuffer(make([]byte, 0, len(r.body)+128))
	out.WriteString(storedPrefix + strconv.Itoa(r.status) + "\r\n")
	_ = r.header.WriteSubset(out, unstoredHeaders) // a Buffer takes everything
	out.WriteString("\r\n")
	out.Write(r.body)
	return out.Bytes()
}

func decodeResponse(stored []byte) (*response, bool) {
	rest, ok := bytes.CutPrefix(stored, []byte(storedPrefix))
	if !ok {
		return nil, false
	}
	line, rest, _ := bytes.Cut(rest, []byte("\r\n"))
	status, err := strconv.Atoi(string(line))
	if err != nil || status < http.StatusOK || status >= http.StatusInternalServerError {
		return nil, false
	}
	unread := bytes.NewReader(rest)
	reader := bufio.NewReaderSize(unread, 256)
	header, err := textproto.NewReader(reader).ReadMIMEHeader()
	body := rest[len(rest)-unread.Len()-reader.Buffered():]
	takeCredentials(http.Header(header)) // schema version 1 stored all but Set-Cookie
	return &response{status: status, header: http.Header(header), body: body}, err == nil
}

// responseFor depends on the stored result alone, so that every answer is the same,
// whether a handler, an operation or a Kafka consumer stored it.
func responseFor(result inbox.Result) *response {
	r, recorded := decodeResponse(result.Value)
	switch {
	case recorded:
	case result.Refused:
		r = refusalResponse(result.Value)
	case jsontext.Value(result.Value).IsValid():
		r = &response{status: http.StatusCreated, header: http.Header{"Content-Type": {"application/json"}}, body: result.Value}
	default:
		r = &response{status: http.StatusCreated, header: http.Header{"Content-Type": {"application/octet-stream"}}, body: result.Value}
	}
	if result.Repeat {
		r.header.Set("Idempotent-Replayed", "true")
		if r.status == http.StatusCreated {
			r.status = http.StatusOK
		}
	}
	return r
}

// refusalResponse is a 422 problem with the members of value, or with value as its
// detail if that is not a JSON object.
func refusalResponse(value []byte) *response {
	problem := &Problem{Status: http.StatusUnprocessableEntity, Outcome: inbox.Refused.String(),
		Detail: "The operation was refused. That is final for this key; a new attempt needs a new key."}
	var members map[string]jsontext.Value
	if json.Unmarshal(value, &members) != nil {
		if len(value) > 0 {
			problem.Detail = string(value)
		}
		return problem.response()
	}
	r := problem.response()
	// Both are valid JSON by now. Reading into the map merges them, and the problem's members win.
	_ = json.Unmarshal(r.body, &members)
	r.body, _ = json.Marshal(members, json.Deterministic(true))
	return r
}
