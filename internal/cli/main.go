// Package cli is what the oncepost and ledger commands share: flags,
// connections, telemetry, output and the way they end.
//
// A program is a kong grammar handed to [Main]. Each command has a method
//
//	Run(ctx context.Context, app *cli.App) error
//
// A long-running command embeds [ServiceFlags], one that reports embeds [Report], and
// one that destroys or skips embeds [Confirm].
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/alecthomas/kong"
	"github.com/willabides/kongplete"

	"github.com/oncepost/oncepost/internal/pg"
	"github.com/oncepost/oncepost/internal/prose"
)

// Exit statuses.
const (
	statusFailed = 1
	statusUsage  = 2
)

// Program describes a command-line program.
type Program struct {
	Name        string // in upper case, also the prefix of its environment variables
	Description string
	Commands    any // a pointer to a kong grammar
}

// Streams are a program's standard input, output and error.
type Streams struct {
	In       io.Reader
	Out, Err io.Writer
}

// App is what every command is given.
type App struct {
	Streams
	Name     string
	Logger   *slog.Logger
	Schema   pg.Schema
	Database Database
	Kafka    Kafka

	closers []func() // run when the command ends
}

// globals are the flags and commands of every program.
type globals struct {
	Database Database `embed:"" group:"PostgreSQL"`
	Schema   string   `env:"ONCEPOST_SCHEMA" default:"oncepost" group:"PostgreSQL" help:"The schema of oncepost's tables."`
	Kafka    Kafka    `embed:"" group:"Kafka"`
	Logging  logging  `embed:"" group:"Logging"`

	Version    versionCommand               `cmd:"" help:"Print the version."`
	Completion kongplete.InstallCompletions `cmd:"" help:"Print the line that turns on completion in your shell."`
}

// Main runs the program on the process's arguments and exits. SIGTERM and
// SIGINT end the command's context; a second signal kills the process.
func Main(program Program) {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	context.AfterFunc(ctx, stop)
	os.Exit(Run(ctx, program, os.Args[1:], Streams{In: os.Stdin, Out: os.Stdout, Err: os.Stderr}))
}

// Run is [Main] without the process: it returns the exit status.
func Run(ctx context.Context, program Program, args []string, streams Streams) int {
	var shared globals
	answered := false // by --help or a completion
	parser := kong.Must(program.Commands,
		kong.Name(program.Name), kong.Description(program.Description), kong.Embed(&shared),
		kong.Writers(streams.Out, streams.Err), kong.Exit(func(int) { answered = true }),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true, NoExpandSubcommands: true, FlagsLast: true, WrapUpperBound: 120}),
		kong.DefaultEnvars(strings.ToUpper(program.Name)), kong.PostBuild(resolveVariables))
	if kongplete.Complete(parser); answered {
		return 0
	}
	if len(args) == 0 {
		args = []string{"--help"}
	}
	command, err := parser.Parse(args)
	if answered {
		return 0
	}
	app := &App{Streams: streams, Name: program.Name, Database: shared.Database, Kafka: shared.Kafka}
	if err == nil {
		app.Schema, err = pg.ParseSchema(shared.Schema)
	}
	if err != nil {
		app.Notef("%s: %s; see: %s --help", app.Name, prose.Explain(err), commandPath(app.Name, err))
		return statusUsage
	}
	app.Logger = shared.Logging.logger(streams.Err)
	command.BindTo(ctx, (*context.Context)(nil))
	err = command.Run(app)
	for _, closeIt := range slices.Backward(app.closers) {
		closeIt()
	}
	if err == nil {
		return 0
	}
	if ctx.Err() != nil && errors.Is(err, context.Canceled) {
		err = errors.New("interrupted before the work was done")
	}
	if shared.Logging.Format == "json" {
		app.Logger.Error("failed", "error", app.explain(err))
	} else {
		app.Notef("%s: %s", app.Name, app.explain(err))
	}
	return statusFailed
}

// resolveVariables lets a shared flag take the program's own prefix as well as
// ONCEPOST_, and treats an empty variable, as templates leave them, as unset.
func resolveVariables(parser *kong.Kong) error {
	own := strings.ToUpper(parser.Model.Name) + "_"
	return kong.Visit(parser.Model, func(node kong.Visitable, next kong.Next) error {
		flag, ok := node.(*kong.Flag)
		if !ok || len(flag.Envs) == 0 {
			return next(nil)
		}
		if name, shared := strings.CutPrefix(flag.Envs[0], "ONCEPOST_"); shared && own != "ONCEPOST_" {
			flag.Envs = append([]string{own + name}, flag.Envs...)
			flag.Tag.Envs = flag.Envs
		}
		for _, name := range flag.Envs {
			if value, set := os.LookupEnv(name); set && value == "" {
				if err := os.Unsetenv(name); err != nil {
					return err
				}
			}
		}
		return next(nil)
	})
}

func commandPath(program string, err error) string {
	if parse, ok := errors.AsType[*kong.ParseError](err); ok && parse.Context != nil && parse.Context.Selected() != nil {
		return parse.Context.Selected().FullPath()
	}
	return program
}

// Word normalises a flag's value that is one of a few words, in any case.
func Word(text []byte) string { return strings.ToLower(strings.TrimSpace(string(text))) }

// Notef writes a line for a person to standard error.
func (a *App) Notef(format string, args ...any) { _, _ = fmt.Fprintf(a.Err, format+"\n", args...) }

// Printf writes to standard output. Escape what comes from a message first.
func (a *App) Printf(format string, args ...any) { _, _ = fmt.Fprintf(a.Out, format, args...) }

type logging struct {
	Level  slog.Level `name:"log-level" env:"ONCEPOST_LOG_LEVEL" default:"info" help:"debug, info, warn or error."`
	Format string     `name:"log-format" env:"ONCEPOST_LOG_FORMAT" default:"text" enum:"text,json" help:"text or json."`
}

func (l logging) logger(to io.Writer) *slog.Logger {
	options := &slog.HandlerOptions{Level: l.Level, ReplaceAttr: func(_ []string, attr slog.Attr) slog.Attr {
		if attr.Value.Kind() == slog.KindDuration { // JSON would give nanoseconds
			return slog.String(attr.Key, attr.Value.Duration().Round(time.Microsecond).String())
		}
		return attr
	}}
	if l.Format == "json" {
		return slog.New(slog.NewJSONHandler(to, options))
	}
	return slog.New(slog.NewTextHandler(to, options))
}
