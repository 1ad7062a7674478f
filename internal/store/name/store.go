// Package namestore is the SQL that decides under which name a consumer may work,
// and that changes a name. Receipts and positions are stored by name, so under
// another name every message would be applied again.
package namestore

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/internal/pg"
)

// The reasons for which a consumer may not work under its name.
var (
	ErrNewName    = errors.New("a new name would apply the topic again")
	ErrGroupBound = errors.New("the group is bound to another name")
	ErrRenamed    = errors.New("the consumer was renamed")
	ErrRemoved    = errors.New("the consumer is being removed")
)

// Refused reports whether err is one of those reasons, which waiting does not mend.
func Refused(err error) bool {
	return errors.Is(err, ErrNewName) || errors.Is(err, ErrGroupBound) || errors.Is(err, ErrRenamed) || errors.Is(err, ErrRemoved)
}

// Store is the names in one schema.
type Store struct{ schema pg.Schema }

// NewStore does not use the database.
func NewStore(schema pg.Schema) *Store { return &Store{schema} }

// Programs of schema version 1 write neither consumer_group nor consumer_topic,
// so these subqueries fill in the missing rows from the positions.
const (
	bindings = `(
		select consumer_group, consumer from {schema}.consumer_group
		union all (
			select distinct on (consumer_group) consumer_group collate "C", consumer from {schema}.consumer_position p
			where not exists (select from {schema}.consumer_group g where g.consumer_group = p.consumer_group)
			order by consumer_group, updated_at desc)) bindings`
	topics = `(
		select consumer, topic from {schema}.consumer_topic
		union select consumer, topic from {schema}.consumer_position) topics`

	selectName = `
		select coalesce(first_name, $1), coalesce(renamed_to, ''), name is not null,
			array(select topic from ` + topics + ` where consumer = $1 order by 1),
			array(select consumer_group from ` + bindings + ` where consumer = $1 order by 1),
			array(select distinct consumer_group from {schema}.consumer_position where consumer = $1),
			coalesce((select ` + resetKind + ` from {schema}.consumer_reset where consumer = $1), '')
		from (select) one left join {schema}.consumer_name on name = $1`
	selectBinding = `select consumer from ` + bindings + ` where consumer_group = $1`
	// A position keeps only the last group that wrote it. This saves the bindings
	// that are known from positions alone, before another group overwrites them.
	storeBindings = `
		insert into {schema}.consumer_group select consumer_group, consumer from ` + bindings + `
		where consumer = $1 order by 1 on conflict do nothing`
)

// Name is what is recorded of a consumer's name.
type Name struct {
	// First is the name that its event IDs, effect keys and offset metadata derive from.
	First string
	// RenamedTo is empty unless the name has been given up.
	RenamedTo string
	// InRename says that a rename gave or took this name.
	InRename bool
	// Topics are those that it has been started on.
	Topics []string
	// Groups are bound to it, and LastGroups last wrote its positions.
	Groups, LastGroups []string
	// Resetting is set while a reset or a removal is unfinished.
	Resetting ResetKind
}

// Read describes any name, even one that was never used.
func (s *Store) Read(ctx context.Context, db pg.Querier, name string) (Name, error) {
	rows, _ := db.Query(ctx, s.schema.SQL(selectName), name)
	return pgx.CollectOneRow(rows, pgx.RowToStructByPos[Name])
}

// BoundTo returns the name that a group is bound to, or "".
func (s *Store) BoundTo(ctx context.Context, db pg.Querier, group string) (string, error) {
	rows, _ := db.Query(ctx, s.schema.SQL(selectBinding), group)
	name, err := pgx.CollectOneRow(rows, pgx.RowTo[string])
	if errors.Is(err, pgx.ErrNoRows) {
		return "", nil
	}
	return name, err
}

// Renames maps each name that was given up to its consumer's present one.
func (s *Store) Renames(ctx context.Context, db pg.Querier) (map[string]string, error) {
	renames := map[string]string{}
	var old, present string
	rows, _ := db.Query(ctx, s.schema.SQL(`select name, renamed_to from {schema}.consumer_name where renamed_to is not null`))
	_, err := pgx.ForEachRow(rows, []any{&old, &present}, func() error {
		renames[old] = present
		return nil
	})
	return renames, err
}
