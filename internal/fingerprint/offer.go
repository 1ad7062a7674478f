package fingerprint

import "context"

type offerKey struct{}

// WithOffer returns a context in which [Offer] sets *content.
func WithOffer(ctx context.Context, content *[]byte) context.Context {
	return context.WithValue(ctx, offerKey{}, content)
}

// Offer is how a decoder gives the bytes that a repeat must match, when one message can be
// written in several ways. It takes the record's context, and does nothing outside a consumer.
func Offer(ctx context.Context, content []byte) {
	if ctx == nil {
		return
	}
	if offered, is := ctx.Value(offerKey{}).(*[]byte); is {
		*offered = append([]byte{}, content...)
	}
}
