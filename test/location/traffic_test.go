package location_test

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/test/internal/history"
	"github.com/oncepost/oncepost/test/internal/rig"
)

// payeePrefix and its message's ID make a payout's destination.
const payeePrefix = "payee-"

// traffic sends a workload's commands one at a time, until it is stopped.
type traffic struct {
	stop    func()
	deliver func(context.Context, *history.Sent) error

	mu   sync.Mutex
	sent []history.Sent
}

// sendCommands starts traffic through Kafka.
func (d *drill) sendCommands() {
	producer, l := d.Cluster.Client(d.t), d.Ledger
	d.startTraffic(func(ctx context.Context, sent *history.Sent) error {
		record := l.RecordOf(*sent)
		err := producer.ProduceSync(ctx, record).FirstErr()
		sent.Partition, sent.Offset = record.Partition, record.Offset
		return err
	})
}

// sendRequests starts traffic over HTTP.
func (d *drill) sendRequests(to api) {
	d.startTraffic(func(ctx context.Context, sent *history.Sent) error {
		_, err := to.change(ctx, sent.Command)
		return err
	})
}

func (d *drill) startTraffic(deliver func(context.Context, *history.Sent) error) {
	d.t.Helper()
	d.traffic = &traffic{deliver: deliver}
	for _, account := range d.workload.Accounts {
		require.NoError(d.t, d.traffic.send(history.Sent{Command: rig.Command{MessageID: "funds-" + account, AccountID: account, Delta: 1_000_000}}))
	}
	d.continueTraffic()
}

// continueTraffic goes on with the workload after a stop.
func (d *drill) continueTraffic() {
	d.traffic.stop = testenv.Background(d.t, func(ctx context.Context) error {
		pace := time.NewTicker(25 * time.Millisecond)
		defer pace.Stop()
		for {
			select {
			case <-ctx.Done():
				return nil
			case <-pace.C:
			}
			next := d.workload.Take(1)[0]
			// No payout is declined. After a restore its refund would land at another
			// moment, and the events made again would have other balances.
			next.PayoutTo = strings.Replace(next.PayoutTo, history.DeclinedPrefix, payeePrefix, 1)
			if err := d.traffic.send(next); err != nil {
				return err
			}
		}
	})
}

// send is not cut short by a stop, which would leave the command's fate unknown.
func (tr *traffic) send(sent history.Sent) error {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	err := tr.deliver(ctx, &sent)
	tr.sent = append(tr.sent, sent)
	return err
}

func (tr *traffic) history() []history.Sent {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	return slices.Clone(tr.sent)
}

func (tr *traffic) messageIDs() map[string]bool {
	ids := map[string]bool{}
	for _, sent := range tr.history() {
		ids[sent.MessageID] = true
	}
	return ids
}

// api is the address of a `ledger serve`.
type api string

const token = "owner"

func serve(t *testing.T, l *rig.Ledger, at api) *rig.Process {
	t.Helper()
	tokens := filepath.Join(t.TempDir(), "tokens.json")
	entry := fmt.Appendf(nil, `[{"sha256": "%x", "tenant": "default", "roles": ["write"]}]`, sha256.Sum256([]byte(token)))
	require.NoError(t, os.WriteFile(tokens, entry, 0o600))
	server := l.Start(rig.LedgerProgram, rig.Args("serve", "--listen", string(at), "--tokens-file", tokens, "--events-topic", l.EventsTopic))
	server.AwaitLog("serving")
	return server
}

// change sends a command until it has an outcome, and reports whether that was a replay.
func (a api) change(ctx context.Context, command rig.Command) (replayed bool, err error) {
	body := fmt.Sprintf(`{"delta": %d}`, command.Delta)
	if command.PayoutTo != "" {
		body = fmt.Sprintf(`{"delta": %d, "payout_to": %q}`, command.Delta, command.PayoutTo)
	}
	for {
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+string(a)+"/v1/accounts/"+command.AccountID+"/changes", strings.NewReader(body))
		if err != nil {
			return false, err
		}
		request.Header.Set("Authorization", "Bearer "+token)
		request.Header.Set("Idempotency-Key", command.MessageID)
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return false, err
		}
		_ = response.Body.Close()
		switch response.StatusCode {
		case http.StatusOK, http.StatusCreated, http.StatusUnprocessableEntity:
			return response.Header.Get("Idempotent-Replayed") == "true", nil
		case http.StatusServiceUnavailable:
			<-time.After(100 * time.Millisecond)
		default:
			return false, fmt.Errorf("request %s: %s", command.MessageID, response.Status)
		}
	}
}

// request serves the ledger just long enough for some new commands.
func request(t *testing.T, l *rig.Ledger, commands ...rig.Command) {
	t.Helper()
	at := api(rig.FreeAddr(t))
	server := serve(t, l, at)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	for _, command := range commands {
		replayed, err := at.change(ctx, command)
		require.NoError(t, err)
		require.False(t, replayed)
	}
	server.Terminate()
}

// creditByHand sends one request, which becomes part of the history.
func (d *drill) creditByHand() {
	d.t.Helper()
	command := rig.Command{MessageID: fmt.Sprint("hand-", len(d.byHand)), AccountID: handAccount, Delta: 7}
	request(d.t, d.Ledger, command)
	d.byHand = append(d.byHand, history.Sent{Command: command})
}
