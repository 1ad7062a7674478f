// Command ledger is oncepost's reference service: account balances that stay
// exact through duplicates, retries and crashes. Its rules are in internal/books.
package main

import "github.com/oncepost/oncepost/internal/cli"

type commands struct {
	Migrate migrateCommand `cmd:"" help:"Create or upgrade oncepost's tables and the ledger's."`
	Open    openCommand    `cmd:"" help:"Open accounts at balance 0. Repeating it is harmless."`
	Worker  workerCommand  `cmd:"" help:"Apply the commands that arrive on a Kafka topic."`
	Serve   serveCommand   `cmd:"" help:"Serve the HTTP API."`
	Demo    demoCommand    `cmd:"" help:"Watch balances stay exact through duplicates and a crash, on throwaway servers."`
}

func program() cli.Program {
	return cli.Program{
		Name:        "ledger",
		Description: "oncepost's reference service: exact balances through duplicates and crashes. Start with: ledger demo",
		Commands:    &commands{},
	}
}

func main() { cli.Main(program()) }
