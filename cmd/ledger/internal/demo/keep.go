package demo

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"net"
	"os"

	"github.com/oncepost/oncepost/internal/harness/servers"
	"github.com/oncepost/oncepost/internal/outage"
)

// keepRunning adds the HTTP API, and waits for Ctrl-C.
func (d *demo) keepRunning(ctx context.Context) error {
	token, tokensFile := rand.Text(), d.dir+"/tokens.json"
	tokens := fmt.Sprintf(`[{"sha256": "%x", "tenant": %q, "roles": ["write", "approve", "execute"]}]`, sha256.Sum256([]byte(token)), tenant)
	if err := os.WriteFile(tokensFile, []byte(tokens), 0o600); err != nil {
		return err
	}
	port, err := servers.FreePort(ctx)
	if err != nil {
		return err
	}
	address := fmt.Sprint("127.0.0.1:", port)
	api, err := d.spawn("serve", "--listen="+address, "--tokens-file="+tokensFile)
	if err != nil {
		return err
	}
	if err := awaitListener(ctx, address, api); err != nil {
		return errors.Join(fmt.Errorf("the HTTP API: %w", err), d.logs())
	}
	d.say(`
PostgreSQL, kfake, a worker, a relay and the HTTP API stay up until Ctrl-C. In another terminal:

  export DATABASE_URL='%s'
  export KAFKA_BROKERS=%s
  export TOKEN=%s

  curl -i http://%s/v1/accounts/acc-1/changes -H "Authorization: Bearer $TOKEN" -H 'Idempotency-Key: try-1' -d '{"delta": 30}'
  go run ./cmd/oncepost status
  go run ./cmd/oncepost inspect payout
  go run ./cmd/oncepost quarantine list

The topics are %s and %s. The log is %s.`,
		d.databaseURL, d.brokers, token, address, commandsTopic, eventsTopic, d.logPath())
	if d.Console != "" {
		if err := d.startShop(ctx); err != nil {
			return err
		}
		if err := d.startConsole(ctx); err != nil {
			return err
		}
	}
	<-ctx.Done()
	return nil
}

func awaitListener(ctx context.Context, address string, server *child) error {
	for {
		if conn, err := new(net.Dialer).DialContext(ctx, "tcp", address); err == nil {
			return conn.Close()
		}
		select {
		case <-server.ended:
			return errors.New("it did not start")
		default:
		}
		if err := outage.Sleep(ctx, tick); err != nil {
			return err
		}
	}
}
