package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-msk-iam-sasl-signer-go/signer"
	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials/processcreds"
	"github.com/aws/aws-sdk-go-v2/feature/rds/auth"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
)

// The values of --kafka-sasl and --database-auth that log in with AWS IAM.
const (
	mskIAM = "aws-msk-iam"
	rdsIAM = "aws-rds-iam"
)

const awsTimeout = 15 * time.Second

// mskLogin signs a new token for each login to a broker.
func mskLogin(broker string) (sasl.Mechanism, error) {
	account, err := findAWSAccount(context.Background(), broker)
	if err != nil {
		return nil, fmt.Errorf("--kafka-sasl %s: %w", mskIAM, err)
	}
	return oauth.Oauth(func(ctx context.Context) (oauth.Auth, error) {
		token, _, err := signer.GenerateAuthTokenFromCredentialsProvider(ctx, account.region, account.credentials)
		return oauth.Auth{Token: token}, err
	}), nil
}

// rdsLogin returns a source of passwords, each of which is a newly signed token.
func rdsLogin(ctx context.Context, conn *pgx.ConnConfig) (password func(context.Context) (string, error), err error) {
	// The server asks for the token in clear, and anyone who reads it can log in for 15 minutes.
	if conn.TLSConfig == nil || slices.ContainsFunc(conn.Fallbacks, func(f *pgconn.FallbackConfig) bool { return f.TLSConfig == nil }) {
		return nil, fmt.Errorf("--database-auth %s needs TLS; put sslmode=verify-full in --database-url, with RDS's certificate bundle as sslrootcert", rdsIAM)
	}
	if len(conn.Fallbacks) > 0 {
		return nil, fmt.Errorf("--database-auth %s signs for one host; give --database-url the instance's endpoint, or the cluster's writer endpoint", rdsIAM)
	}
	endpoint, user := net.JoinHostPort(conn.Host, strconv.Itoa(int(conn.Port))), conn.User
	account, err := findAWSAccount(ctx, endpoint)
	if err != nil {
		return nil, fmt.Errorf("--database-auth %s: %w", rdsIAM, err)
	}
	return func(ctx context.Context) (string, error) {
		return auth.BuildAuthToken(ctx, endpoint, account.region, user, account.credentials)
	}, nil
}

// awsAccount is what a token is signed with.
type awsAccount struct {
	region      string
	credentials aws.CredentialsProvider
}

// findAWSAccount follows the SDK's usual order for credentials, and fails at once if it finds none.
func findAWSAccount(ctx context.Context, endpoint string) (awsAccount, error) {
	settings, err := config.LoadDefaultConfig(ctx)
	if err != nil {
		return awsAccount{}, fmt.Errorf("read the AWS settings: %w", err)
	}
	// The server's region comes first, since it may not be the one that this process runs in.
	region := cmp.Or(regionOf(endpoint), settings.Region)
	if region == "" {
		return awsAccount{}, errors.New("the host's name has no AWS region in it; set AWS_REGION")
	}
	credentials := aws.NewCredentialsCache(aws.CredentialsProviderFunc(func(ctx context.Context) (aws.Credentials, error) {
		return loadAWSCredentials(ctx, region)
	}))
	_, err = credentials.Retrieve(ctx)
	return awsAccount{region, credentials}, err
}

func loadAWSCredentials(ctx context.Context, region string) (aws.Credentials, error) {
	ctx, cancel := context.WithTimeout(ctx, awsTimeout)
	defer cancel()
	settings, err := config.LoadDefaultConfig(ctx, config.WithDefaultRegion(region))
	if err != nil {
		return aws.Credentials{}, fmt.Errorf("read the AWS settings: %w", err)
	}
	credentials, err := settings.Credentials.Retrieve(ctx)
	if err != nil {
		return aws.Credentials{}, explainNoCredentials(err)
	}
	if !credentials.CanExpire { // so that a credentials file is read again for each login
		credentials.CanExpire, credentials.Expires = true, time.Time{}
	}
	return credentials, nil
}

func explainNoCredentials(err error) error {
	// The SDK quotes output that it cannot parse, with any keys in it.
	if _, is := errors.AsType[*processcreds.ProviderError](err); is {
		return errors.New("the AWS profile's credential_process failed, or printed something other than credentials; run it by hand")
	}
	return fmt.Errorf("found no AWS credentials (%w); give this process a role, or set AWS_PROFILE or AWS_ACCESS_KEY_ID", err)
}

// As in b-1.orders.abc123.c2.kafka.eu-west-1.amazonaws.com and shop.abc123.eu-west-1.rds.amazonaws.com.
var awsEndpoint = regexp.MustCompile(`\.([a-z]{2}(?:-[a-z]+)+-\d+)\.(?:rds\.)?amazonaws\.com(?:\.cn)?\.?(?::\d+)?$`)

// regionOf is empty for a name that is not one of AWS's own.
func regionOf(endpoint string) string {
	if match := awsEndpoint.FindStringSubmatch(strings.ToLower(endpoint)); match != nil {
		return match[1]
	}
	return ""
}
