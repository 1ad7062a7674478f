package consumer

import (
	"context"
	"slices"
	"sync"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/oncepost/oncepost/internal/pg"
	namestore "github.com/oncepost/oncepost/internal/store/name"
)

// Two consumers are siblings if one process had both at the same time, so that
// neither can be the other's replacement. A consumer counts from [New] until it
// is stopped, which leaves out one that was stopped before the other was made.
var process struct {
	sync.Mutex
	present []*presence
}

// presence is a consumer as its siblings know it. The process's mutex guards it.
type presence struct {
	schema schemaAddress
	name   string
	topics []string
	// running is Run's context, and nil before Run.
	running  context.Context
	siblings []namestore.Reader
}

type schemaAddress struct {
	host, database string
	port           uint16
	schema         pg.Schema
}

func newPresence(pool *pgxpool.Pool, schema pg.Schema, config *Config) *presence {
	server := pool.Config().ConnConfig
	p := &presence{
		schema: schemaAddress{host: server.Host, port: server.Port, database: server.Database, schema: schema},
		name:   config.Name, topics: config.Topics,
	}
	process.Lock()
	defer process.Unlock()
	p.join()
	return p
}

// run counts the consumer as present until ctx ends or leave is called.
func (p *presence) run(ctx context.Context) (leave func()) {
	process.Lock()
	defer process.Unlock()
	p.running = ctx
	p.join()
	return func() {
		process.Lock()
		defer process.Unlock()
		// A copy that was made and never run must not keep the name present.
		process.present = slices.DeleteFunc(process.present, func(other *presence) bool {
			return other == p || other.running == nil && other.schema == p.schema && other.name == p.name
		})
	}
}

func (p *presence) join() {
	for _, other := range process.present {
		if other.schema == p.schema && other.name != p.name && (other.running == nil || other.running.Err() == nil) {
			p.addSibling(other)
			other.addSibling(p)
		}
	}
	if !slices.Contains(process.present, p) {
		process.present = append(process.present, p)
	}
}

func (p *presence) addSibling(other *presence) {
	for _, topic := range other.topics {
		if reader := (namestore.Reader{Name: other.name, Topic: topic}); !slices.Contains(p.siblings, reader) {
			p.siblings = append(p.siblings, reader)
		}
	}
}

func (p *presence) knownSiblings() []namestore.Reader {
	process.Lock()
	defer process.Unlock()
	return slices.Clone(p.siblings)
}
