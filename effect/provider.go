package effect

import (
	"context"
	"errors"
	"math"
	"time"
)

// Forever is the KeyLifetime of work that is always safe to repeat.
const Forever = time.Duration(math.MaxInt64)

// ErrNotFound is what a look-up returns for a key that the provider does not
// know. It proves nothing, since the request may still be on its way.
var ErrNotFound = errors.New("the provider does not know the key")

// Provider is who carries out an effect, and what it is able to do. Declare no
// more than its documentation promises.
type Provider struct {
	// Call sends the effect under its key, and returns the provider's final
	// answer for that key. An error means that the call may have landed, unless
	// it is marked with [NotSent]. ctx ends at the kind's timeout and when the lease
	// is lost. A call that has not returned a second later is abandoned, as ambiguous.
	Call func(ctx context.Context, effect Effect) (Answer, error)
	// Lookup, if the provider can be asked about a key, returns the final answer
	// or an error, such as [ErrNotFound]. It must change nothing.
	Lookup func(ctx context.Context, effect Effect) (Answer, error)
	// KeyLifetime is how long after first seeing a key the provider is sure to
	// act on it only once. Zero says that it ignores keys. No repeat is made
	// in the last 24th of it, in case a request is delayed on its way.
	KeyLifetime time.Duration
}

func (p Provider) usableLifetime() time.Duration { return p.KeyLifetime - p.KeyLifetime/24 }

type repeatKey struct{}

// asRepeat marks the requests about an effect whose earlier call may have landed.
func asRepeat(ctx context.Context) context.Context { return context.WithValue(ctx, repeatKey{}, true) }

func isRepeat(ctx context.Context) bool { return ctx.Value(repeatKey{}) != nil }

const maxAnswer = 16 << 20

// Answer is a provider's final answer for a key.
type Answer struct {
	// Declined says that the provider did not act and never will under this key.
	// A refusal of one request, such as a 400, 401, 409 or 429, is an error instead.
	Declined bool
	// Body is stored with the effect and passed to the follow-up. It can be
	// empty there, as when an operator resolved the effect without giving one.
	// A body over 16 MiB is left out.
	Body []byte
}

type notSentError struct{ error }

func (e notSentError) Unwrap() error { return e.error }

// NotSent marks the error of a request that cannot have reached the provider,
// such as a refused connection. It is tried again without limit, whatever the
// provider's abilities. NotSent(nil) is nil.
func NotSent(err error) error {
	if err == nil {
		return nil
	}
	return notSentError{err}
}

func wasNotSent(err error) bool {
	_, marked := errors.AsType[notSentError](err)
	return marked
}

const maxRetryAfter = 24 * time.Hour

type retryAfterError struct {
	error
	wait time.Duration
}

func (e retryAfterError) Unwrap() error { return e.error }

// RetryAfter marks an error after which the provider must be left alone about
// this effect for a while, a day at most. A nil err stays nil.
func RetryAfter(err error, wait time.Duration) error {
	if err == nil {
		return nil
	}
	return retryAfterError{err, min(wait, maxRetryAfter)}
}

func requestedWait(err error) time.Duration {
	marked, _ := errors.AsType[retryAfterError](err)
	return marked.wait
}
