package namestore

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/internal/identity"
	"github.com/oncepost/oncepost/internal/safetext"
)

// Member is a consumer that asks to work under a name.
type Member struct {
	Name, Group string
	Topics      []string
	// First is the name that it derives IDs from: the one that it had before any rename.
	First string
	// Defaulted says that nobody chose Name: it is the group's.
	Defaulted bool
	// Siblings are the other consumers in its process.
	Siblings []Reader
	// Digests are those in the metadata of the group's committed offsets.
	Digests []identity.NameDigest
}

// Reader is a name that reads a topic.
type Reader struct{ Name, Topic string }

const (
	shareName = `select pg_advisory_xact_lock_shared({schema}.name_lock($1))`
	// First starts run one at a time. They lock the empty name, which no consumer has.
	lockFirstStarts = `select pg_advisory_xact_lock({schema}.name_lock(''))`

	selectRegistered = `
		select exists (select from {schema}.consumer_group where (consumer, consumer_group) = ($1, $2))
		   and $3::text[] <@ array(select topic from {schema}.consumer_topic where consumer = $1)
		   and coalesce((select first_name = $4 and renamed_to is null from {schema}.consumer_name where name = $1), $1 = $4)
		   and not exists (select from {schema}.consumer_reset where consumer = $1)`
	selectReaders    = `select consumer, topic from ` + topics + ` where topic = any($1) order by 1, 2`
	selectFirstNames = `select distinct consumer, coalesce(first_name, consumer) from ` + topics + `
		left join {schema}.consumer_name on name = consumer order by 1`

	insertBinding = `insert into {schema}.consumer_group values ($1, $2) on conflict do nothing`
	insertTopics  = `insert into {schema}.consumer_topic select $1, unnest($2::text[]) on conflict do nothing`
)

// Register checks that the member may work under its name, and records its
// group and topics. It returns the topics that the name starts on for the first
// time. No rename or change of binding can overlap the transaction, which must
// be Read Committed and, after an error, be rolled back.
func (s *Store) Register(ctx context.Context, tx pgx.Tx, m Member) (newTopics []string, err error) {
	var registered bool
	var batch pgx.Batch
	batch.Queue(s.schema.SQL(shareName), m.Name)
	batch.Queue(s.schema.SQL(selectRegistered), m.Name, m.Group, m.Topics, m.First).
		QueryRow(func(row pgx.Row) error { return row.Scan(&registered) })
	if err := tx.SendBatch(ctx, &batch).Close(); err != nil || registered {
		return nil, err
	}

	if _, err := tx.Exec(ctx, s.schema.SQL(lockFirstStarts)); err != nil {
		return nil, err
	}
	name, err := s.Read(ctx, tx, m.Name)
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(s.refuseIfResetting(m.Name, name.Resetting), s.refuseIfRenamed(m, name)); err != nil {
		return nil, err
	}
	if err := s.bindGroup(ctx, tx, m); err != nil {
		return nil, err
	}
	// A name that has a group before its first start was given it by an operator.
	if m.Defaulted && len(name.Topics) == 0 && len(name.Groups) == 0 && !name.InRename {
		if err := s.refuseIfTopicHasReader(ctx, tx, m); err != nil {
			return nil, err
		}
	}
	_, err = tx.Exec(ctx, s.schema.SQL(insertTopics), m.Name, m.Topics)
	return slices.DeleteFunc(slices.Clone(m.Topics), func(topic string) bool { return slices.Contains(name.Topics, topic) }), err
}

func (s *Store) refuseIfRenamed(m Member, name Name) error {
	switch {
	case name.RenamedTo != "":
		return fmt.Errorf("%w: %q is now %q, which has its receipts and positions; set Name to %[3]q, or give a separate consumer a name of its own",
			ErrRenamed, m.Name, name.RenamedTo)
	case name.First != m.First:
		return fmt.Errorf("%w while this process ran, or a restore has undone its rename; check its name with: %s",
			ErrRenamed, s.schema.Command("consumer show"))
	}
	return nil
}

func (s *Store) bindGroup(ctx context.Context, tx pgx.Tx, m Member) error {
	bound, err := s.BoundTo(ctx, tx, m.Group)
	if err == nil && bound == "" {
		bound, err = s.lastCommitter(ctx, tx, m.Digests)
	}
	if err == nil && (bound == "" || bound == m.Name) {
		var batch pgx.Batch
		batch.Queue(s.schema.SQL(storeBindings), m.Name)
		batch.Queue(s.schema.SQL(insertBinding), m.Group, m.Name)
		// An operator's binding may have come in between.
		batch.Queue(s.schema.SQL(selectBinding), m.Group).QueryRow(func(row pgx.Row) error { return row.Scan(&bound) })
		err = tx.SendBatch(ctx, &batch).Close()
	}
	if err != nil || bound == m.Name {
		return err
	}
	return fmt.Errorf("%w: group %q works as %q, whose receipts and held records %q would not see; set Name to %[3]q, "+
		"or carry them over with: %[5]s; for a separate consumer use another Group, or hand this one over with: %[6]s",
		ErrGroupBound, m.Group, bound, m.Name, s.command("rename", bound, m.Name), s.command("bind", m.Group, m.Name))
}

// lastCommitter returns the consumer that Kafka says has worked under the group, or
// "". Kafka remembers that after a restore has taken the binding away.
func (s *Store) lastCommitter(ctx context.Context, tx pgx.Tx, digests []identity.NameDigest) (committer string, err error) {
	var name, first string
	rows, _ := tx.Query(ctx, s.schema.SQL(selectFirstNames))
	_, err = pgx.ForEachRow(rows, []any{&name, &first}, func() error {
		if slices.Contains(digests, identity.DigestOf(first)) {
			committer = name
		}
		return nil
	})
	return committer, err
}

func (s *Store) refuseIfTopicHasReader(ctx context.Context, tx pgx.Tx, m Member) error {
	rows, _ := tx.Query(ctx, s.schema.SQL(selectReaders), m.Topics)
	readers, err := pgx.CollectRows(rows, pgx.RowToStructByPos[Reader])
	for _, other := range readers {
		if !slices.Contains(m.Siblings, other) {
			return fmt.Errorf("%w: Name defaults to the group, %q, but topic %q has been consumed as %q; "+
				"to carry on as that consumer, set Name to %[4]q or run: %[5]s; "+
				"to apply every message again as a separate consumer, set Name to %[2]q",
				ErrNewName, m.Name, other.Topic, other.Name, s.command("rename", other.Name, m.Name))
		}
	}
	return err
}

func (s *Store) command(action, first, second string) string {
	return s.schema.Command(fmt.Sprintf("consumer %s %s %s", action, safetext.ShellWord(first), safetext.ShellWord(second)))
}
