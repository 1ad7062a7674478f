// Package doctor looks for settings of PostgreSQL and Kafka that weaken
// oncepost's guarantees or will stop it, and gives each its remedy. It changes nothing.
package doctor

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/internal/kafka"
	"github.com/oncepost/oncepost/internal/pg"
	"github.com/oncepost/oncepost/internal/prose"
	installstore "github.com/oncepost/oncepost/internal/store/install"
)

// Job is something that a database role is used for.
type Job = installstore.Job

// Options say what to check.
type Options struct {
	// Jobs are what the role must be able to do. With none, what it can do is listed.
	Jobs []Job
	// Topics are checked as well as those in use.
	Topics []string
	// SnapshotAge is how old a transaction may be before it is reported.
	SnapshotAge time.Duration
	// EventLimit is the size in bytes of the largest event that can be enqueued.
	EventLimit int64
}

const (
	kafkaTimeout  = 15 * time.Second
	mendAndRepeat = "mend that, and run this again"
)

// Examine checks the database and, unless brokers is nil, Kafka. A server that
// does not answer is a finding like any other.
func Examine(ctx context.Context, pool *pgxpool.Pool, schema pg.Schema, brokers *kgo.Client, options Options) (report Report) {
	uses := map[string]installstore.TopicUse{}
	for _, topic := range options.Topics {
		uses[strings.TrimSpace(topic)] = installstore.TopicUse{}
	}
	if err := pg.Bounded(ctx, pool, pg.Timeout, pool.Ping); err != nil {
		report.add(Fail, "server", prose.Explain(err), mendAndRepeat)
	} else {
		database{Options: options, pool: pool, schema: schema}.examine(ctx, &report)
		inUse, err := installstore.TopicsInUse(ctx, pool, schema)
		if err != nil && brokers != nil {
			report.add(Warn, "topics", "those in use could not be read: "+err.Error(), "name them with --topic")
		}
		for _, use := range inUse {
			uses[use.Topic] = use
		}
	}
	if brokers == nil {
		report.add(Warn, "brokers", "Kafka was not checked", "give --brokers")
		return report
	}
	ctx, cancel := context.WithTimeout(ctx, kafkaTimeout)
	defer cancel()
	if err := (topics{Options: options, client: brokers, schema: schema, uses: uses}).examineAll(ctx, &report); err != nil {
		report.add(Fail, "brokers", prose.Explain(kafka.Unanswered(err)), mendAndRepeat)
	}
	return report
}

// Level is how bad a finding is.
type Level string

// The levels.
const (
	OK Level = "ok"
	// Warn is a risk, or something that could not be checked.
	Warn Level = "warn"
	// Fail breaks a guarantee, or stops oncepost from working.
	Fail Level = "fail"
)

// Finding is the result of one check.
type Finding struct {
	Check  string `json:"check"`
	Level  Level  `json:"level"`
	Detail string `json:"detail"`
	Remedy string `json:"remedy,omitzero"`
}

// Report gathers findings in the order of their checks.
type Report []Finding

func (r *Report) ok(check, format string, args ...any) {
	*r = append(*r, Finding{Check: check, Level: OK, Detail: fmt.Sprintf(format, args...)})
}

func (r *Report) add(level Level, check, detail, remedy string) {
	*r = append(*r, Finding{Check: check, Level: level, Detail: detail, Remedy: remedy})
}

// Count is the number of findings at a level.
func (r *Report) Count(level Level) (count int) {
	for _, finding := range *r {
		if finding.Level == level {
			count++
		}
	}
	return count
}
