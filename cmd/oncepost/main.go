// Command oncepost migrates oncepost's tables, runs the relay, and lets an
// operator see and repair messages, events and effects.
package main

import "github.com/oncepost/oncepost/internal/cli"

type commands struct {
	Status     statusCommand     `cmd:"" help:"Say what needs attention, and sum up consumers, the outbox, timers and effects."`
	Inspect    inspectCommand    `cmd:"" help:"Tell the story of a message, or of a key: outcomes, events, timers and effects."`
	Search     searchCommand     `cmd:"" help:"Find a text as a key, a message ID, an idempotency key or an event ID."`
	Doctor     doctorCommand     `cmd:"" help:"Check PostgreSQL and Kafka for settings that weaken the guarantees."`
	Migrate    migrateCommand    `cmd:"" help:"Create or upgrade oncepost's tables."`
	Relay      relayCommand      `cmd:"" help:"Publish the outbox's events to Kafka."`
	Console    consoleCommand    `cmd:"" help:"Serve the operator's pages and their JSON API."`
	Quarantine quarantineCommand `cmd:"" help:"List, show, retry and discard records that were set aside."`
	Consumer   consumerCommand   `cmd:"" help:"Show and move positions, end pauses, and change names."`
	Effect     effectCommand     `cmd:"" help:"List, retry and resolve outside calls, and pause them."`
	Database   databaseCommand   `cmd:"" help:"Say whether a copy of the database replaces its original or is a new installation."`
	Prune      pruneCommand      `cmd:"" help:"Remove what has passed its retention."`
	Erase      eraseCommand      `cmd:"" help:"Erase all stored content of a key or a tenant, while repeats still change nothing."`
	Audit      auditCommand      `cmd:"" help:"Show who skipped, discarded or moved what, and why."`
	Outbox     outboxCommand     `cmd:"" help:"List, retry and discard held events; verify and republish delivered ones."`
	Timer      timerCommand      `cmd:"" help:"List, show, cancel and fire timers."`
}

func program() cli.Program {
	return cli.Program{
		Name:        "oncepost",
		Description: "Run, see and repair oncepost's inbox, outbox and effects. Start with: oncepost status",
		Commands:    &commands{},
	}
}

func main() { cli.Main(program()) }
