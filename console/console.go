package console

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/console/internal/api"
	"github.com/oncepost/oncepost/console/internal/backend"
	"github.com/oncepost/oncepost/console/internal/pages"
	"github.com/oncepost/oncepost/console/internal/repair"
	"github.com/oncepost/oncepost/console/internal/view"
	"github.com/oncepost/oncepost/internal/admin"
	"github.com/oncepost/oncepost/internal/pg"
)

// Console is an [http.Handler] for the pages and the API. It is safe for concurrent use.
type Console struct {
	handler http.Handler
	repairs *repair.Runner
	brokers *kgo.Client // nil without Kafka
}

// New checks the config, and connects to nothing. The pool's role needs the operator's grants.
func New(pool *pgxpool.Pool, config Config) (*Console, error) {
	c, err := assemble(pool, config)
	if err != nil {
		return nil, fmt.Errorf("console: %w", err)
	}
	return c, nil
}

func assemble(pool *pgxpool.Pool, config Config) (*Console, error) {
	if pool == nil {
		return nil, errors.New("the pool is nil")
	}
	config, err := config.withDefaults()
	if err != nil {
		return nil, err
	}
	schema, err := pg.ParseSchema(config.Schema)
	if err != nil {
		return nil, err
	}
	gate, err := config.gate()
	if err != nil {
		return nil, err
	}
	brokers, err := config.kafkaClient()
	if err != nil {
		return nil, err
	}
	installation := backend.New(pool, schema, brokers)
	views := view.NewSource(installation, admin.Limits{Stale: config.Stale, Postponed: config.Postponed}, config.QueryTimeout)
	c := &Console{repairs: repair.NewRunner(installation, config.Logger), brokers: brokers}
	html, err := pages.New(pages.Config{Views: views, Repairs: c.repairs, Gate: gate, Logger: config.Logger})
	if err != nil {
		return nil, errors.Join(err, c.Shutdown(context.Background()))
	}
	json := api.New(views, c.repairs, config.Logger)
	c.handler = gate.Wrap(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.URL.Path+"/", "/api/") {
			json.ServeHTTP(w, r)
		} else {
			html.ServeHTTP(w, r)
		}
	}))
	gate.OfferLink()
	return c, nil
}

func (c *Console) ServeHTTP(w http.ResponseWriter, r *http.Request) { c.handler.ServeHTTP(w, r) }

// Shutdown refuses new repairs, waits for those that are running, and closes the connections to Kafka. If ctx ends
// first it interrupts them, and returns ctx's error. Each can be planned again for what is left. The pool stays open.
func (c *Console) Shutdown(ctx context.Context) error {
	err := c.repairs.Shutdown(ctx)
	if c.brokers != nil {
		c.brokers.Close()
	}
	return err
}
