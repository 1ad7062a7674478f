package consumer

import (
	"context"
	"slices"
	"sync"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/oncepost/oncepost/internal/pg"
	namestore "github.com/oncepost/oncepost/internal/store/name"
)

// process lists this process's consumers, each from [New] until it is stopped.
// Two that are on the list at the same time are siblings. Neither can then be the
// other under a new name, so [ErrNewName] does not apply between them.
var process struct {
	sync.Mutex
	consumers []*localConsumer
}

// localConsumer is a consumer's entry on that list. The process's mutex guards it.
type localConsumer struct {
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

func newLocalConsumer(pool *pgxpool.Pool, schema pg.Schema, config *Config) *localConsumer {
	server := pool.Config().ConnConfig
	l := &localConsumer{
		schema: schemaAddress{host: server.Host, port: server.Port, database: server.Database, schema: schema},
		name:   config.Name, topics: config.Topics,
	}
	process.Lock()
	defer process.Unlock()
	l.join()
	return l
}

// run keeps the consumer on the list until ctx ends or leave is called.
func (l *localConsumer) run(ctx context.Context) (leave func()) {
	process.Lock()
	defer process.Unlock()
	l.running = ctx
	l.join()
	return func() {
		process.Lock()
		defer process.Unlock()
		// A copy that was made and never run must not keep the name on the list.
		process.consumers = slices.DeleteFunc(process.consumers, func(other *localConsumer) bool {
			return other == l || other.running == nil && other.schema == l.schema && other.name == l.name
		})
	}
}

// join puts l on the list, and makes it a sibling of the others there.
func (l *localConsumer) join() {
	for _, other := range process.consumers {
		if other.schema == l.schema && other.name != l.name && (other.running == nil || other.running.Err() == nil) {
			l.addSibling(other)
			other.addSibling(l)
		}
	}
	if !slices.Contains(process.consumers, l) {
		process.consumers = append(process.consumers, l)
	}
}

func (l *localConsumer) addSibling(other *localConsumer) {
	for _, topic := range other.topics {
		if reader := (namestore.Reader{Name: other.name, Topic: topic}); !slices.Contains(l.siblings, reader) {
			l.siblings = append(l.siblings, reader)
		}
	}
}

func (l *localConsumer) knownSiblings() []namestore.Reader {
	process.Lock()
	defer process.Unlock()
	return slices.Clone(l.siblings)
}
