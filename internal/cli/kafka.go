package cli

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/oncepost/oncepost/internal/kafka"
)

// Kafka holds the flags that reach the brokers.
type Kafka struct {
	Brokers      string `name:"brokers" env:"KAFKA_BROKERS" placeholder:"HOST:PORT,..." help:"Kafka's brokers, comma-separated."`
	TLS          bool   `name:"kafka-tls" env:"ONCEPOST_KAFKA_TLS" help:"Use TLS. A CA or certificate file, or aws-msk-iam, implies it."`
	CAFile       string `name:"kafka-ca-file" env:"ONCEPOST_KAFKA_CA_FILE" placeholder:"FILE" help:"Trust these PEM certificates instead of the system's."`
	CertFile     string `name:"kafka-cert-file" env:"ONCEPOST_KAFKA_CERT_FILE" placeholder:"FILE" help:"The client's PEM certificate."`
	KeyFile      string `name:"kafka-key-file" env:"ONCEPOST_KAFKA_KEY_FILE" placeholder:"FILE" help:"That certificate's PEM key."`
	Mechanism    string `name:"kafka-sasl" env:"ONCEPOST_KAFKA_SASL" placeholder:"MECHANISM" help:"plain, scram-sha-256, scram-sha-512, oauthbearer or aws-msk-iam."`
	User         string `name:"kafka-user" env:"ONCEPOST_KAFKA_USER" placeholder:"NAME" help:"The SASL user."`
	Password     string `name:"kafka-password" env:"ONCEPOST_KAFKA_PASSWORD" placeholder:"SECRET" help:"The SASL password. Other users can see a flag: prefer the variable or the file."`
	PasswordFile string `name:"kafka-password-file" env:"ONCEPOST_KAFKA_PASSWORD_FILE" placeholder:"FILE" help:"Read it from a file, for each login."`
	TokenFile    string `name:"kafka-token-file" env:"ONCEPOST_KAFKA_TOKEN_FILE" placeholder:"FILE" help:"Read the OAUTHBEARER token from a file, for each login."`
}

var (
	tlsListener  = regexp.MustCompile(`(?i)SSL://`)
	saslListener = regexp.MustCompile(`(?i)SASL_\w+://`)
)

// ErrNoBrokers is the failure of a command that needs Kafka and was given none.
var ErrNoBrokers = errors.New("no Kafka brokers are set; give --brokers or KAFKA_BROKERS, as HOST:PORT")

// Configured reports whether any broker was named.
func (k Kafka) Configured() bool { return strings.TrimSpace(k.Brokers) != "" }

// Options returns what a library config takes as Brokers and KafkaOptions.
func (k Kafka) Options() (brokers []string, options []kgo.Opt, err error) {
	if !k.Configured() {
		return nil, nil, ErrNoBrokers
	}
	if brokers, err = kafka.Brokers([]string{k.Brokers}); err != nil {
		return nil, nil, fmt.Errorf("--brokers: %w", err)
	}
	if k.TLS || k.CAFile != "" || k.CertFile != "" || k.KeyFile != "" || k.mechanismName() == mskIAM {
		config, err := k.tlsConfig()
		if err != nil {
			return nil, nil, err
		}
		options = append(options, kgo.DialTLSConfig(config))
	} else if tlsListener.MatchString(k.Brokers) {
		return nil, nil, errors.New("--brokers names an SSL:// listener, but the prefix does not turn TLS on; add --kafka-tls, or --kafka-ca-file for a private CA")
	}
	mechanism, err := k.login(brokers)
	if err != nil {
		return nil, nil, err
	}
	if mechanism != nil {
		options = append(options, kgo.SASL(mechanism))
	}
	return brokers, options, nil
}

// Client returns a client for administration. It does no I/O; the caller closes it.
func (k Kafka) Client() (*kgo.Client, error) {
	brokers, options, err := k.Options()
	if err != nil {
		return nil, err
	}
	return kgo.NewClient(append(options, kgo.SeedBrokers(brokers...), kgo.ClientID("oncepost"))...)
}

// OptionalKafka returns a client that is closed when the command ends, or nil if no broker was named.
func (a *App) OptionalKafka() (*kgo.Client, error) {
	if !a.Kafka.Configured() {
		return nil, nil
	}
	client, err := a.Kafka.Client()
	if err == nil {
		a.closers = append(a.closers, client.Close)
	}
	return client, err
}

func (k Kafka) tlsConfig() (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if k.CAFile != "" {
		authorities, err := os.ReadFile(k.CAFile)
		if err != nil {
			return nil, fmt.Errorf("--kafka-ca-file: %w", err)
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(authorities) {
			return nil, fmt.Errorf("--kafka-ca-file: %s holds no PEM certificate; export a Java truststore with keytool -exportcert -rfc", k.CAFile)
		}
	}
	if (k.CertFile == "") != (k.KeyFile == "") {
		return nil, errors.New("--kafka-cert-file and --kafka-key-file go together; give both")
	}
	if k.CertFile == "" {
		return config, nil
	}
	// Read for each handshake, so that a renewed certificate needs no restart.
	config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
		pair, err := tls.LoadX509KeyPair(k.CertFile, k.KeyFile)
		if err != nil {
			return nil, fmt.Errorf("--kafka-cert-file and --kafka-key-file must be a PEM certificate and its unencrypted key: %w", err)
		}
		return &pair, nil
	}
	_, err := config.GetClientCertificate(nil)
	return config, err
}

func (k Kafka) mechanismName() string { return dashedWord(k.Mechanism) }

// dashedWord also takes a name as Java's settings write it, such as AWS_MSK_IAM.
func dashedWord(text string) string { return strings.ReplaceAll(Word([]byte(text)), "_", "-") }

func (k Kafka) login(brokers []string) (sasl.Mechanism, error) {
	name := k.mechanismName()
	scramLogin := func(context.Context) (scram.Auth, error) {
		password, err := k.password()
		return scram.Auth{User: k.User, Pass: password}, err
	}
	var mechanism sasl.Mechanism
	switch name {
	case "":
		if k.User+k.Password+k.PasswordFile+k.TokenFile != "" || saslListener.MatchString(k.Brokers) {
			return nil, errors.New("a SASL login needs its mechanism; add --kafka-sasl with plain, scram-sha-256, scram-sha-512, oauthbearer or aws-msk-iam")
		}
		return nil, nil
	case "oauthbearer":
		return k.tokenLogin()
	case mskIAM:
		if k.User+k.Password+k.PasswordFile+k.TokenFile != "" {
			return nil, fmt.Errorf("--kafka-sasl %s logs in with AWS's credentials; leave out the Kafka user, password and token", mskIAM)
		}
		return mskLogin(brokers[0])
	case "scram-sha-256":
		mechanism = scram.Sha256(scramLogin)
	case "scram-sha-512":
		mechanism = scram.Sha512(scramLogin)
	case "plain":
		mechanism = plain.Plain(func(context.Context) (plain.Auth, error) {
			password, err := k.password()
			return plain.Auth{User: k.User, Pass: password}, err
		})
	default:
		return nil, fmt.Errorf("--kafka-sasl %q is not plain, scram-sha-256, scram-sha-512, oauthbearer or aws-msk-iam", k.Mechanism)
	}
	if k.User == "" || k.Password+k.PasswordFile == "" {
		return nil, fmt.Errorf("--kafka-sasl %s needs --kafka-user, and --kafka-password-file or --kafka-password", name)
	}
	_, err := k.password()
	return mechanism, err
}

func (k Kafka) password() (string, error) {
	if k.PasswordFile != "" {
		return readSecret("--kafka-password-file", k.PasswordFile)
	}
	return k.Password, nil
}

func (k Kafka) tokenLogin() (sasl.Mechanism, error) {
	if k.TokenFile == "" {
		return nil, errors.New("--kafka-sasl oauthbearer needs --kafka-token-file")
	}
	login := func(context.Context) (oauth.Auth, error) {
		token, err := readSecret("--kafka-token-file", k.TokenFile)
		return oauth.Auth{Token: strings.TrimSpace(token)}, err
	}
	_, err := login(context.Background())
	return oauth.Oauth(login), err
}
