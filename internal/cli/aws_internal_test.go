package cli

import (
	"errors"
	"fmt"
	"testing"

	"github.com/aws/aws-sdk-go-v2/credentials/processcreds"
	"github.com/stretchr/testify/require"
)

func TestAnAWSEndpointNamesItsRegion(t *testing.T) {
	for endpoint, region := range map[string]string{
		"b-1.orders.abc123.c2.kafka.eu-west-1.amazonaws.com:9098":           "eu-west-1",
		"boot-abc123.c1.kafka-serverless.AP-Southeast-2.amazonaws.com:9098": "ap-southeast-2",
		"shop.cluster-abc123.us-gov-west-1.rds.amazonaws.com:5432":          "us-gov-west-1",
		"shop.abc123.rds.cn-north-1.amazonaws.com.cn:5432":                  "cn-north-1",
		"db.eu-west-1.example.com:5432":                                     "",
	} {
		require.Equal(t, region, regionOf(endpoint), endpoint)
	}
}

func TestACredentialProcessesOutputIsNotRepeated(t *testing.T) {
	failure := fmt.Errorf("refresh: %w", &processcreds.ProviderError{Err: errors.New(`parse failed of process output: {"SecretAccessKey": "hunter2"`)})
	require.NotContains(t, explainNoCredentials(failure).Error(), "hunter2")
}
