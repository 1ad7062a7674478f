package fingerprint

import (
	"bytes"
	"context"
)

// Offered is where a decoder leaves its fingerprint of a record's value.
type Offered struct {
	// Value is the record's. Content is nil unless a decoder has offered some for it.
	Value, Content []byte
}

type offerKey struct{}

// WithOffer returns a context in which [Offer] fills in offered.
func WithOffer(ctx context.Context, offered *Offered) context.Context {
	return context.WithValue(ctx, offerKey{}, offered)
}

// Offer is how a decoder gives the bytes that a repeat of value must match, when one message can
// be written in several ways. It takes the record's context, and does nothing outside a consumer.
//
// It also does nothing if value is not the record's. The user's decoder may be reading the key or
// a part of the value, and a fingerprint of that would take other content for a duplicate.
func Offer(ctx context.Context, value, content []byte) {
	if ctx == nil {
		return
	}
	if offered, is := ctx.Value(offerKey{}).(*Offered); is && bytes.Equal(value, offered.Value) {
		offered.Content = append([]byte{}, content...)
	}
}
