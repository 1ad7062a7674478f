package console

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/console/internal/access"
	"github.com/oncepost/oncepost/internal/kafka"
)

// Role is a right. None includes another.
type Role string

// The roles.
const (
	// Read sees everything but stored content.
	Read Role = "read"
	// Payloads adds values, headers, results, payloads and answers, and the error texts that may quote them.
	Payloads Role = "payloads"
	// Repair may change things.
	Repair Role = "repair"
)

// User is somebody who has passed a service's own login.
type User struct {
	// Name is the actor in the audit trail. It must not be empty.
	Name  string
	Roles []Role
}

// Config needs exactly one of Authenticate, Tokens and OnLoginLink, so a console is never open. The rest is optional.
type Config struct {
	// Authenticate says who a request comes from, or false for nobody, who gets 401. It is called for every request.
	Authenticate func(*http.Request) (User, bool)
	// Tokens is the content of a tokens file: a JSON array of
	// {"sha256": "<hex of the token>", "name": "on-call", "roles": ["read", "payloads", "repair"]}.
	Tokens []byte
	// OnLoginLink is given the path, with its query, of a link that signs one browser in with every role. It is called in
	// [New], and again when somebody is turned away after the last link was used or is an hour old. It suits one person's machine.
	OnLoginLink func(path string)

	// Prefix is the path that the console is mounted under, such as "/ops/oncepost". Under [http.StripPrefix] it may be left out.
	Prefix string
	// TrustedOrigins may post to the console besides its own, as "https://ops.example.com".
	// It is for old browsers behind a proxy that rewrites the Host header.
	TrustedOrigins []string

	// Schema holds oncepost's tables. The default is "oncepost".
	Schema string
	// Brokers add lag, seeks, verifying and republishing. All else works without them.
	Brokers []string
	// KafkaOptions are for TLS and SASL.
	KafkaOptions []kgo.Opt

	// QueryTimeout bounds each read. The default is 15 s.
	QueryTimeout time.Duration
	// Stale is how long work may wait before it needs attention. The default is a minute.
	Stale time.Duration
	// Postponed is how long a message may stay postponed before it needs attention. The default is 15 minutes.
	Postponed time.Duration

	// Logger defaults to [slog.Default].
	Logger *slog.Logger
}

func (c Config) withDefaults() (Config, error) {
	if min(c.QueryTimeout, c.Stale, c.Postponed) < 0 {
		return c, errors.New("QueryTimeout, Stale and Postponed must not be negative")
	}
	c.QueryTimeout, c.Stale, c.Postponed = cmp.Or(c.QueryTimeout, 15*time.Second), cmp.Or(c.Stale, time.Minute), cmp.Or(c.Postponed, 15*time.Minute)
	c.Logger = cmp.Or(c.Logger, slog.Default())
	return c, nil
}

func (c Config) gate() (*access.Gate, error) {
	ways := slices.DeleteFunc([]bool{c.Authenticate != nil, c.Tokens != nil, c.OnLoginLink != nil}, func(isSet bool) bool { return !isSet })
	if len(ways) != 1 {
		return nil, errors.New("set exactly one of Authenticate, Tokens and OnLoginLink, to say who may use it")
	}
	config := access.GateConfig{OnLink: c.OnLoginLink, CrossOrigin: http.NewCrossOriginProtection(), Logger: c.Logger}
	var err error
	if config.Prefix, err = access.CleanPrefix(c.Prefix); err != nil {
		return nil, fmt.Errorf("the prefix %w", err)
	}
	for _, origin := range c.TrustedOrigins {
		if err := config.CrossOrigin.AddTrustedOrigin(strings.TrimSuffix(strings.TrimSpace(origin), "/")); err != nil {
			return nil, fmt.Errorf("a trusted origin: %w", err)
		}
	}
	if c.Tokens != nil {
		if config.Tokens, err = access.ParseTokens(c.Tokens); err != nil {
			return nil, fmt.Errorf("the tokens file: %w", err)
		}
	}
	if c.Authenticate != nil {
		config.Authenticate = c.viewerOf
	}
	return access.NewGate(config), nil
}

func (c Config) viewerOf(r *http.Request) access.Viewer {
	user, known := c.Authenticate(r)
	if !known {
		return access.Viewer{}
	}
	viewer, err := access.NewViewer(user.Name, user.Roles)
	if err != nil {
		c.Logger.ErrorContext(r.Context(), "console: Authenticate gave a user who cannot be let in", "error", err)
	}
	return viewer
}

// kafkaClient is nil if there are no brokers.
func (c Config) kafkaClient() (*kgo.Client, error) {
	if strings.TrimSpace(strings.Join(c.Brokers, "")) == "" {
		return nil, nil
	}
	brokers, err := kafka.Brokers(c.Brokers)
	if err != nil {
		return nil, err
	}
	return kgo.NewClient(slices.Concat([]kgo.Opt{kgo.ClientID("oncepost")}, c.KafkaOptions, []kgo.Opt{kgo.SeedBrokers(brokers...)})...)
}
