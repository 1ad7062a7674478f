package inboxhttp

import (
	"bytes"
	"compress/flate"
	"compress/gzip"
	"compress/zlib"
	"fmt"
	"strings"
)

// maxEncodings bounds the work on a body that was compressed again and again.
const maxEncodings = 4

// decompress undoes the encodings of a Content-Encoding header from the last,
// and returns those that are left once it meets one that it does not know.
func decompress(body []byte, header []string, limit int64) (content []byte, encodings []string, err error) {
	for encoding := range strings.SplitSeq(strings.ToLower(strings.Join(header, ",")), ",") {
		if encoding = strings.TrimSpace(encoding); encoding != "" && encoding != "identity" {
			encodings = append(encodings, encoding)
		}
	}
	if len(encodings) > maxEncodings {
		return nil, nil, badRequest(fmt.Sprintf("Content-Encoding lists more than the limit of %d encodings.", maxEncodings))
	}
	for last := len(encodings) - 1; last >= 0; last-- {
		switch encodings[last] {
		case "gzip", "x-gzip":
			body, err = gunzip(body, limit)
		case "deflate", "x-deflate":
			body, err = inflate(body, limit)
		default:
			return body, encodings[:last+1], nil
		}
		if overLimit(err) {
			return nil, nil, tooLarge("The decompressed body", limit)
		} else if err != nil {
			return nil, nil, badRequest(fmt.Sprintf("The body is not valid %s: %s.", encodings[last], err))
		}
	}
	return body, nil, nil
}

// gunzip and inflate return a body that is not compressed as it is, since
// middleware in front may have decompressed it and left the header.
func gunzip(body []byte, limit int64) ([]byte, error) {
	if !bytes.HasPrefix(body, []byte("\x1f\x8b")) {
		return body, nil
	}
	var out bytes.Buffer
	reader, err := gzip.NewReader(bytes.NewReader(body))
	if err == nil {
		err = copyAtMost(&out, reader, limit)
	}
	return out.Bytes(), err
}

func inflate(body []byte, limit int64) ([]byte, error) {
	var out bytes.Buffer
	if reader, err := zlib.NewReader(bytes.NewReader(body)); err == nil {
		err = copyAtMost(&out, reader, limit)
		return out.Bytes(), err
	}
	// Some clients leave out the zlib wrapper.
	unread := bytes.NewReader(body)
	if err := copyAtMost(&out, flate.NewReader(unread), limit); overLimit(err) || err == nil && unread.Len() == 0 {
		return out.Bytes(), err
	}
	return body, nil
}
