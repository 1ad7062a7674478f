// Pricing keeps priced orders from three types of Avro message. Run "oncepost migrate" first.
package main

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"log"
	"net/http"
	"net/url"
	"os"
	"os/signal"
	"syscall"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
	"gorm.io/driver/postgres"
	"gorm.io/gorm"

	"github.com/oncepost/oncepost/consumer"
	"github.com/oncepost/oncepost/consumer/consumersql"
	"github.com/oncepost/oncepost/consumer/registry"
	"github.com/oncepost/oncepost/health"
)

type (
	OrderPlaced struct{ OrderID, SKU string }
	OrderPaid   struct {
		OrderID string
		Amount  int64
	}
	OrderCancelled struct{ OrderID string }
	Order          struct {
		ID          string
		Price, Paid int64
	}
)

type shop struct {
	orm       *gorm.DB
	pricesURL string
}

func (s shop) in(ctx context.Context, tx *sql.Tx) *gorm.DB {
	db := s.orm.WithContext(ctx)
	db.Statement.ConnPool = tx
	return db
}

func (s shop) lookUpPrice(ctx context.Context, m *consumer.Message[OrderPlaced]) (price int64, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, s.pricesURL+"?sku="+url.QueryEscape(m.Value.SKU), nil)
	if err != nil {
		return 0, err
	}
	answer, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, consumer.Transient(err)
	}
	defer answer.Body.Close()
	switch err = errors.New("the price service says " + answer.Status); {
	case answer.StatusCode == http.StatusOK:
		err = json.NewDecoder(answer.Body).Decode(&price)
	case answer.StatusCode != http.StatusNotFound: // an outage, which the partition waits out
		err = consumer.Transient(err)
	}
	return price, err // after a 404 the order is tried again later, and other orders go on
}

func (s shop) place(ctx context.Context, tx *sql.Tx, m *consumer.Message[OrderPlaced], price int64) error {
	return s.in(ctx, tx).Create(&Order{ID: m.Value.OrderID, Price: price}).Error
}

func (s shop) pay(ctx context.Context, tx *sql.Tx, m *consumer.Message[OrderPaid]) error {
	paid := s.in(ctx, tx).Model(&Order{}).Where("id = ?", m.Value.OrderID).Update("paid", gorm.Expr("paid + ?", m.Value.Amount))
	if paid.RowsAffected == 0 {
		m.Refuse([]byte("there is no such order"))
	}
	return paid.Error
}

func (s shop) cancel(ctx context.Context, tx *sql.Tx, m *consumer.Message[OrderCancelled]) error {
	return s.in(ctx, tx).Delete(&Order{}, "id = ? and paid = 0", m.Value.OrderID).Error
}

func configure(pool *pgxpool.Pool, env func(string) string) consumer.Config {
	schemas := must(registry.New(registry.Config{URL: env("REGISTRY_URL")}))
	s := shop{must(gorm.Open(postgres.New(postgres.Config{Conn: stdlib.OpenDBFromPool(pool)}))), env("PRICES_URL")}
	check(s.orm.AutoMigrate(&Order{}))
	return consumer.Config{
		Brokers: []string{env("KAFKA_BROKERS")}, Group: env("GROUP"), Topics: []string{env("TOPIC")},
		Identity: schemas.Field("event_id"),
		Handler: consumer.Route(schemas.RecordName(), map[string]consumer.Handler{
			"shop.OrderPlaced":    consumersql.HandleWithLookup(registry.Avro[OrderPlaced](schemas), s.lookUpPrice, s.place),
			"shop.OrderPaid":      consumersql.Handle(registry.Avro[OrderPaid](schemas), s.pay),
			"shop.OrderCancelled": consumersql.Handle(registry.Avro[OrderCancelled](schemas), s.cancel),
		}),
	}
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	pool := must(pgxpool.New(ctx, os.Getenv("DATABASE_URL")))
	worker := must(consumer.New(pool, configure(pool, os.Getenv)))
	address := cmp.Or(os.Getenv("HEALTH_LISTEN"), "127.0.0.1:9090")
	go func() { check(http.ListenAndServe(address, health.Handler(ctx, worker))) }()
	check(worker.Run(ctx))
}

func must[T any](value T, err error) T { check(err); return value }

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
