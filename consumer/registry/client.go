package registry

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/oncepost/oncepost/consumer"
)

// Config says how to reach a registry. Only URL is required.
type Config struct {
	// URL is the registry's address, or those of its replicas with commas between.
	// A path is kept, such as Apicurio's /apis/ccompat/v7, or /contexts/.name.
	URL string
	// Username and Password are for basic authentication. They default to those in the URL.
	Username, Password string
	// BearerToken is sent in their place.
	BearerToken string
	// Authorize may change each request, as to add a token that expires. Its error counts as an outage.
	Authorize func(*http.Request) error
	// TLS defaults to the system's settings.
	TLS *tls.Config
	// Timeout bounds one request. The default is 5 s.
	Timeout time.Duration
}

// Client fetches a registry's schemas, and keeps them. It is safe for concurrent
// use, and one serves all of a program's decoders, fields and encoders.
type Client struct {
	api *sr.Client
	// address names the registry in errors, and has no credentials.
	address string
	cache   cache
}

// New makes no request, so a service can start while its registry is down.
func New(config Config) (*Client, error) {
	urls, err := config.complete()
	if err != nil {
		return nil, fmt.Errorf("registry: %w", err)
	}
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: config.TLS, IdleConnTimeout: time.Minute}
	options := []sr.ClientOpt{
		sr.URLs(urls...), sr.UserAgent("oncepost"), sr.BearerToken(config.BearerToken), sr.PreReq(config.Authorize),
		sr.HTTPClient(&http.Client{Timeout: config.Timeout, Transport: boundedTransport{transport}}),
	}
	if config.Username != "" {
		options = append(options, sr.BasicAuth(config.Username, config.Password))
	}
	api, err := sr.NewClient(options...)
	if err != nil {
		return nil, fmt.Errorf("registry: %w", err)
	}
	return &Client{api: api, address: strings.Join(urls, ",")}, nil
}

// complete checks the settings, fills in the defaults, and returns the URLs without their credentials.
func (c *Config) complete() (urls []string, err error) {
	for text := range strings.SplitSeq(c.URL, ",") {
		// The parser's error is left out, since it quotes the URL. A password with
		// an unescaped / ? or # would be read as a part of the address.
		u, err := url.Parse(strings.TrimSpace(text))
		if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || strings.Contains(u.Path+u.RawQuery+u.Fragment, "@") {
			return nil, errors.New("URL must be like https://host:8081, with any password in it percent-encoded")
		}
		if u.User != nil && c.Username == "" {
			password, _ := u.User.Password()
			c.Username, c.Password = u.User.Username(), cmp.Or(c.Password, password)
		}
		u.User = nil
		urls = append(urls, u.String())
	}
	c.BearerToken = strings.TrimSpace(c.BearerToken) // a file's last line break
	switch {
	case c.Timeout < 0:
		return nil, fmt.Errorf("Timeout %v is negative", c.Timeout) //nolint:staticcheck // a field's name
	case c.Password != "" && c.Username == "":
		return nil, errors.New("Password needs a Username") //nolint:staticcheck // a field's name
	case c.BearerToken != "" && c.Username != "":
		return nil, errors.New("give either a Username or a BearerToken")
	}
	c.Timeout = cmp.Or(c.Timeout, 5*time.Second)
	return urls, nil
}

// boundedTransport keeps a wrong address from filling the memory, since sr reads each answer whole.
type boundedTransport struct{ http.RoundTripper }

func (t boundedTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := t.RoundTripper.RoundTrip(request)
	if err == nil {
		response.Body = http.MaxBytesReader(nil, response.Body, 4*maxSchemaBytes)
	}
	return response, err
}

// notFoundError is the registry's own word that it lacks a schema, which a proxy's 404 is not.
type notFoundError struct{ error }

func (c *Client) lacks(what string) error {
	return notFoundError{fmt.Errorf("the registry at %s does not have %s", c.address, what)}
}

// requestError sorts the failure of a request. It leaves out the answer's body,
// in which a proxy may have repeated the credentials.
func (c *Client) requestError(what string, err error) error {
	answer, answered := errors.AsType[*sr.ResponseError](err)
	if !answered {
		return consumer.Transient(fmt.Errorf("ask the registry for %s: %w", what, err))
	}
	switch answer.ErrorCode {
	case sr.ErrSubjectNotFound.Code, sr.ErrVersionNotFound.Code, sr.ErrSchemaNotFound.Code:
		return c.lacks(what)
	}
	var advice string
	switch answer.StatusCode {
	case http.StatusUnauthorized, http.StatusForbidden:
		advice = "; check the credentials"
	case http.StatusNotFound, http.StatusMethodNotAllowed:
		advice = "; check the URL"
	}
	return consumer.Transient(fmt.Errorf("ask the registry at %s for %s: it answered %d %s%s",
		c.address, what, answer.StatusCode, http.StatusText(answer.StatusCode), advice))
}
