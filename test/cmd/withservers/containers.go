package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"os/exec"
	"strings"
	"time"

	"github.com/testcontainers/testcontainers-go"
	tckafka "github.com/testcontainers/testcontainers-go/modules/kafka"
	tcpostgres "github.com/testcontainers/testcontainers-go/modules/postgres"
)

// engineAnswers asks the engine's own client, since testcontainers panics
// where it finds none.
func engineAnswers(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	return exec.CommandContext(ctx, "docker", "version").Run() == nil
}

type containers struct {
	opts options
	log  *slog.Logger
}

func (c containers) postgres(ctx context.Context) (server, error) {
	image := cmp.Or(c.opts.PostgresImage, fmt.Sprintf("postgres:%d", c.opts.Postgres))
	container, err := tcpostgres.Run(ctx, image, tcpostgres.WithPassword(rand.Text()), tcpostgres.BasicWaitStrategies(),
		// This replaces the module's command, which turns fsync off.
		testcontainers.WithCmd("postgres", "-c", "fsync=on", "-c", "max_connections=300"))
	var url string
	if err == nil {
		url, err = container.ConnectionString(ctx, "sslmode=disable")
	}
	return c.started(ctx, image, container, url, err)
}

func (c containers) kafka(ctx context.Context) (server, error) {
	container, err := tckafka.Run(ctx, c.opts.KafkaImage, testcontainers.WithEnv(map[string]string{
		"KAFKA_HEAP_OPTS":                            fmt.Sprintf("-Xmx%dm", c.opts.KafkaHeap),
		"KAFKA_AUTO_CREATE_TOPICS_ENABLE":            "false",
		"KAFKA_GROUP_MIN_SESSION_TIMEOUT_MS":         "500",
		"KAFKA_TRANSACTION_STATE_LOG_NUM_PARTITIONS": "1",
	}))
	var brokers []string
	if err == nil {
		brokers, err = container.Brokers(ctx)
	}
	return c.started(ctx, c.opts.KafkaImage, container, strings.Join(brokers, ","), err)
}

// started removes a container that was created but did not come up.
func (c containers) started(ctx context.Context, image string, container testcontainers.Container, address string, err error) (server, error) {
	remove := func() error { return testcontainers.TerminateContainer(container, testcontainers.StopTimeout(0)) }
	if err != nil {
		return server{}, errors.Join(fmt.Errorf("start %s: %w; ONCEPOST_TEST_SERVERS=local needs no containers", image, err), remove())
	}
	c.log.InfoContext(ctx, "container is up", "image", image)
	return server{address, remove}, nil
}
