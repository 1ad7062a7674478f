package cli_test

import (
	"crypto/hmac"
	"crypto/sha256"
	"crypto/tls"
	"encoding/base64"
	"encoding/hex"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncepost/oncepost/internal/harness/testenv"
)

const awsRegion = "eu-west-1"

// awsSecrets are the keys that the stand-ins know, by their ID.
var awsSecrets = map[string]string{"FIRST": "first-s3cret", "SECOND": "second-s3cret"}

// standIn plays MSK or RDS on loopback. It checks Signature Version 4 with code
// of its own, so that the SDK is not compared with itself.
type standIn struct {
	address, caFile string
	tls             *tls.Config

	mu       sync.Mutex
	tokens   []string
	accepted []string // the key's ID, for each login
}

func newStandIn(t *testing.T) *standIn {
	server := httptest.NewTLSServer(nil) // for its certificate, which names loopback
	server.Close()
	return &standIn{
		tls:    &tls.Config{Certificates: server.TLS.Certificates},
		caFile: file(t, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))),
	}
}

func (s *standIn) logins() (accepted, tokens []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.accepted), slices.Clone(s.tokens)
}

// admit checks a presigned URL for a host and a service, which must have the wanted parameters.
func (s *standIn) admit(token, presigned, host, service string, wanted url.Values) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tokens = append(s.tokens, token)
	u, err := url.Parse(presigned)
	if err != nil || u.Host != host {
		return false
	}
	query := u.Query()
	for name := range wanted {
		if query.Get(name) != wanted.Get(name) {
			return false
		}
	}
	signedAt, err := time.Parse("20060102T150405Z", query.Get("X-Amz-Date"))
	if err != nil || time.Since(signedAt).Abs() > 5*time.Minute {
		return false
	}
	keyID, _, _ := strings.Cut(query.Get("X-Amz-Credential"), "/")
	signature := query.Get("X-Amz-Signature")
	query.Del("X-Amz-Signature")
	query.Del("User-Agent") // MSK's signer adds it afterwards
	request := fmt.Sprintf("GET\n/\n%s\nhost:%s\n\nhost\n%x", strings.ReplaceAll(query.Encode(), "+", "%20"), host, sha256.Sum256(nil))
	scope := []string{signedAt.Format("20060102"), awsRegion, service, "aws4_request"}
	text := fmt.Sprintf("AWS4-HMAC-SHA256\n%s\n%s\n%x", query.Get("X-Amz-Date"), strings.Join(scope, "/"), sha256.Sum256([]byte(request)))
	key := []byte("AWS4" + awsSecrets[keyID])
	for _, part := range append(scope, text) {
		mac := hmac.New(sha256.New, key)
		mac.Write([]byte(part))
		key = mac.Sum(nil)
	}
	if hex.EncodeToString(key) != signature {
		return false
	}
	s.accepted = append(s.accepted, keyID)
	return true
}

// startMSK starts a broker that speaks only TLS, and takes IAM tokens by OAUTHBEARER.
func startMSK(t *testing.T) *standIn {
	s := newStandIn(t)
	broker, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.TLS(s.tls))
	require.NoError(t, err)
	t.Cleanup(broker.Close)
	s.address = broker.ListenAddrs()[0]
	broker.ControlKey(kmsg.SASLHandshake.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		broker.KeepControl()
		return request.ResponseKind(), nil, request.(*kmsg.SASLHandshakeRequest).Mechanism == "OAUTHBEARER"
	})
	broker.ControlKey(kmsg.SASLAuthenticate.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		broker.KeepControl()
		_, token, _ := strings.Cut(strings.TrimRight(string(request.(*kmsg.SASLAuthenticateRequest).SASLAuthBytes), "\x01"), "auth=Bearer ")
		presigned, _ := base64.RawURLEncoding.DecodeString(token)
		response := request.ResponseKind().(*kmsg.SASLAuthenticateResponse)
		if !s.admit(token, string(presigned), "kafka."+awsRegion+".amazonaws.com", "kafka-cluster", url.Values{"Action": {"kafka-cluster:Connect"}}) {
			response.ErrorCode = kerr.SaslAuthenticationFailed.Code
		}
		return response, nil, true
	})
	return s
}

// startRDS takes IAM tokens as passwords over TLS, and then leads to a real database.
func startRDS(t *testing.T) *standIn {
	s, database := newStandIn(t), testenv.DatabaseURL(t)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	s.address = listener.Addr().String()
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go s.servePostgres(t, client, database)
		}
	}()
	return s
}

func (s *standIn) servePostgres(t *testing.T, plain net.Conn, database string) {
	defer plain.Close()
	first, _ := pgproto3.NewBackend(plain, plain).ReceiveStartupMessage()
	if _, wantsTLS := first.(*pgproto3.SSLRequest); !wantsTLS {
		return
	}
	_, _ = plain.Write([]byte("S"))
	conn := tls.Server(plain, s.tls)
	client := pgproto3.NewBackend(conn, conn)
	message, _ := client.ReceiveStartupMessage()
	startup, ok := message.(*pgproto3.StartupMessage)
	if !ok {
		return
	}
	wanted := url.Values{"Action": {"connect"}, "DBUser": {startup.Parameters["user"]}}
	client.Send(&pgproto3.AuthenticationCleartextPassword{})
	_ = client.Flush()
	message, _ = client.Receive()
	if login, ok := message.(*pgproto3.PasswordMessage); !ok || !s.admit(login.Password, "https://"+login.Password, s.address, "rds-db", wanted) {
		client.Send(&pgproto3.ErrorResponse{Severity: "FATAL", Code: "28000", Message: "PAM authentication failed"})
		_ = client.Flush()
		return
	}
	session, err := pgconn.Connect(t.Context(), database)
	if err != nil {
		return
	}
	server, err := session.Hijack()
	if err != nil {
		return
	}
	client.Send(&pgproto3.AuthenticationOk{})
	for name, value := range server.ParameterStatuses {
		client.Send(&pgproto3.ParameterStatus{Name: name, Value: value})
	}
	client.Send(&pgproto3.ReadyForQuery{TxStatus: 'I'})
	_ = client.Flush()
	go func() {
		_, _ = io.Copy(server.Conn, conn)
		_ = server.Conn.Close()
	}()
	_, _ = io.Copy(conn, server.Conn)
}
