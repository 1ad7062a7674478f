// Command oncepost migrates oncepost's tables, runs the relay, and lets an
// operator see and repair messages, events and effects.
package main

import "github.com/oncepost/oncepost/internal/cli"

type commands struct {
	Migrate migrateCommand `cmd:"" help:"Create or upgrade oncepost's tables."`
	Relay   relayCommand   `cmd:"" help:"Publish the outbox's events to Kafka."`
	Outbox  outboxCommand  `cmd:"" help:"List, retry and discard held events."`
}

func program() cli.Program {
	return cli.Program{
		Name:        "oncepost",
		Description: "Run, see and repair oncepost's inbox, outbox and effects. Start with: oncepost status",
		Commands:    &commands{},
	}
}

func main() { cli.Main(program()) }
