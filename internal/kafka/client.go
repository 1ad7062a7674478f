// Package kafka is oncepost's use of franz-go below the consumer and the relay:
// client settings, the errors that no retry can fix, and the fetch loop.
package kafka

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"reflect"
	"slices"
	"strings"
	"unicode"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

// Brokers cleans a broker list as people write it: several to an entry, with
// spaces, or with a listener's prefix such as PLAINTEXT://.
func Brokers(written []string) ([]string, error) {
	var brokers []string
	for _, address := range strings.FieldsFunc(strings.Join(written, ","), func(r rune) bool { return r == ',' || unicode.IsSpace(r) }) {
		if strings.Contains(address, "@") {
			return nil, errors.New("a broker address has credentials in it; give them as SASL settings")
		}
		if _, rest, found := strings.Cut(address, "://"); found {
			address = rest
		}
		brokers = append(brokers, strings.TrimSuffix(address, "/"))
	}
	if len(brokers) == 0 {
		return nil, errors.New("no Kafka brokers are set; give at least one HOST:PORT")
	}
	return brokers, nil
}

// OfflineClient returns a client that has the options and never connects. An
// option is opaque until a client has applied it, so this is how to inspect one.
func OfflineClient(options ...[]kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(append(slices.Concat(options...),
		kgo.DialTLSConfig(nil), // franz-go refuses a TLS config beside a dialer
		kgo.Dialer(func(context.Context, string, string) (net.Conn, error) { return nil, net.ErrClosed }))...)
}

// SameOption reports whether two clients agree on the option that kgo calls name.
func SameOption(a, b *kgo.Client, name string) bool {
	x, y := reflect.ValueOf(a.OptValue(name)), reflect.ValueOf(b.OptValue(name))
	if x.Kind() == reflect.Func {
		return x.Pointer() == y.Pointer()
	}
	return reflect.DeepEqual(a.OptValue(name), b.OptValue(name))
}

// Refused explains an error that no retry can fix, such as a wrong password or
// certificate, or a cluster that is too old. It returns nil for any other.
func Refused(err error) error {
	switch {
	case errors.Is(err, ErrUnsupported):
		return err
	case errors.Is(err, kerr.SaslAuthenticationFailed):
		return fmt.Errorf("the broker refused the SASL login; check the user and the password or token, or the IAM policy: %w", err)
	case errors.Is(err, kerr.UnsupportedSaslMechanism), errors.Is(err, kerr.IllegalSaslState):
		return fmt.Errorf("the broker does not take this SASL mechanism: %w", err)
	case untrusted(err):
		return fmt.Errorf("the broker's TLS certificate is not trusted; check the CA file and the host name: %w", err)
	case certificateRefused(err):
		return fmt.Errorf("the broker refused the client certificate, or wants one; check the certificate and key files: %w", err)
	}
	return nil
}

func untrusted(err error) bool {
	_, is := errors.AsType[*tls.CertificateVerificationError](err)
	return is
}

// certificateRefused matches the TLS alert's text, since crypto/tls does not export its type.
func certificateRefused(err error) bool {
	alert, is := errors.AsType[*net.OpError](err)
	return is && alert.Op == "remote error" && strings.Contains(alert.Err.Error(), "certificate")
}
