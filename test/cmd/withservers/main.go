// Command withservers runs a command against throwaway PostgreSQL and Kafka servers.
package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"

	"github.com/alecthomas/kong"
	"golang.org/x/sync/errgroup"

	"github.com/oncepost/oncepost/internal/harness/testenv"
)

type options struct {
	Postgres      int      `default:"18" enum:"15,16,17,18" env:"ONCEPOST_TEST_POSTGRES" help:"PostgreSQL's major version."`
	Servers       string   `default:"auto" enum:"auto,containers,local" env:"ONCEPOST_TEST_SERVERS" help:"How to run the servers: containers, local (processes), or auto, which takes containers where an engine answers."`
	PostgresImage string   `env:"ONCEPOST_TEST_POSTGRES_IMAGE" help:"PostgreSQL's image. The default is postgres:VERSION."`
	KafkaImage    string   `default:"confluentinc/confluent-local:7.5.0" env:"ONCEPOST_TEST_KAFKA_IMAGE" help:"Kafka's image."`
	KafkaHeap     int      `default:"1024" env:"ONCEPOST_TEST_KAFKA_HEAP" help:"Kafka's heap, in megabytes."`
	KafkaFullJIT  bool     `name:"kafka-full-jit" env:"ONCEPOST_TEST_KAFKA_FULL_JIT" help:"Run a local Kafka with the optimising compiler, for benchmarks."`
	Command       []string `arg:"" optional:"" passthrough:"partial" help:"The command to run. With none, print the variables and wait for Ctrl-C."`
}

// server is a running server: how to reach it, and how to be rid of it.
type server struct {
	address string
	close   func() error
}

// launcher starts servers one way: in containers or as local processes.
type launcher interface {
	postgres(ctx context.Context) (server, error)
	kafka(ctx context.Context) (server, error)
}

func main() {
	var opts options
	parser := kong.Parse(&opts, kong.Name("withservers"),
		kong.Description("Run a command against throwaway PostgreSQL and Kafka servers, and exit with its status."))
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	err := run(ctx, opts, slog.New(slog.NewTextHandler(os.Stderr, nil)))
	stop()
	if exit, ok := errors.AsType[commandError](err); ok {
		os.Exit(int(exit))
	}
	if err != nil {
		parser.Fatalf("%s", err)
	}
}

// commandError is the status of a command that failed, and has said why itself.
type commandError int

func (s commandError) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

func run(ctx context.Context, opts options, log *slog.Logger) error {
	mode, start := "local", launcher(local{opts, log})
	if opts.Servers == "containers" || opts.Servers == "auto" && engineAnswers(ctx) {
		mode, start = "containers", containers{opts, log}
	}
	log.InfoContext(ctx, "starting PostgreSQL and Kafka", "servers", mode)

	var postgres, kafka server
	defer func() {
		for _, each := range []server{postgres, kafka} {
			if each.close == nil {
				continue
			}
			if err := each.close(); err != nil {
				log.WarnContext(ctx, "could not remove a server", "error", err)
			}
		}
	}()
	group, starting := errgroup.WithContext(ctx)
	group.Go(func() (err error) { postgres, err = start.postgres(starting); return err })
	group.Go(func() (err error) { kafka, err = start.kafka(starting); return err })
	if err := group.Wait(); err != nil {
		return err
	}

	if len(opts.Command) == 0 {
		fmt.Printf("export %s='%s'\nexport %s='%s'\n", testenv.DatabaseURLVariable, postgres.address, testenv.BrokersVariable, kafka.address)
		log.InfoContext(ctx, "ready; paste those lines into another shell, and stop the servers with Ctrl-C")
		<-ctx.Done()
		return nil
	}
	return execute(ctx, opts.Command, testenv.DatabaseURLVariable+"="+postgres.address, testenv.BrokersVariable+"="+kafka.address)
}

func execute(ctx context.Context, command []string, variables ...string) error {
	if command[0] == "--" && len(command) > 1 {
		command = command[1:]
	}
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Env = append(os.Environ(), variables...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
	cmd.WaitDelay = 10 * time.Second
	err := cmd.Run()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() > 0 {
		return commandError(exit.ExitCode())
	}
	return err
}
