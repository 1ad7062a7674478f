package demo

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/oncepost/oncepost/internal/harness/servers"
	"github.com/oncepost/oncepost/internal/harness/shop"
)

// startConsole runs the operator's command, so that the ledger need not link the console. That prints its own link.
func (d *demo) startConsole(ctx context.Context) error {
	port, err := servers.FreePort(ctx)
	if err != nil {
		return err
	}
	address := fmt.Sprint("127.0.0.1:", port)
	d.say("\nThe console is at http://%s/ with a shop's orders to look at: search for order-1000, or order-1013.", address)
	console, err := d.spawnProgram(d.Console, d.Out, "console", "--listen="+address)
	if err != nil {
		return err
	}
	if err := awaitListener(ctx, address, console); err != nil {
		return errors.Join(fmt.Errorf("the console: %w", err), d.logs())
	}
	return nil
}

// startShop gives the console live traffic, and something in every state.
func (d *demo) startShop(ctx context.Context) error {
	log, err := d.logFile()
	if err != nil {
		return err
	}
	orders, err := shop.New(ctx, shop.Config{
		Pool: d.pool, Brokers: []string{d.brokers}, Group: "orders", Commands: "shop.orders", Events: "shop.events", Invoices: "shop.invoices",
		Note: "leave it at the door", Logger: slog.New(slog.NewTextHandler(log, nil)),
	})
	if err != nil {
		return err
	}
	for topic, settings := range map[string]map[string]*string{orders.Commands: nil, orders.Events: nil, orders.Invoices: {"max.message.bytes": new(shop.InvoiceLimit)}} {
		if _, err := kadm.NewClient(d.client).CreateTopic(ctx, partitions, 1, settings, topic); err != nil {
			return err
		}
	}
	if err := orders.SendTrouble(ctx, d.client); err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	var running sync.WaitGroup
	d.onClose(func() { stop(); running.Wait() })
	for _, run := range []func() error{func() error { return orders.Run(ctx) }, func() error { return orders.SendOrders(ctx, d.client) }} {
		running.Go(func() {
			if err := run(); err != nil {
				d.Logger.Error("the shop failed", "error", err)
			}
		})
	}
	return nil
}
