package main

import "github.com/oncepost/oncepost/internal/cli"

// A table holds its rows until it is flushed, to align them, so a long list is aligned in parts.
const rowsPerFlush = 1000

// listPrinter prints a list's items as they arrive. The caller flushes the table at the end.
type listPrinter[Item any] struct {
	app    *cli.App
	format cli.Report
	table  *cli.Table
	addRow func(Item)
	count  int
}

func (p *listPrinter[Item]) print(item Item) error {
	if p.count++; p.format.JSON {
		return p.app.PrintJSON(item)
	}
	if p.addRow(item); p.count%rowsPerFlush == 0 {
		return p.table.Flush()
	}
	return nil
}
