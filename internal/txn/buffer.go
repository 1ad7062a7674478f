package txn

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/internal/pg"
)

const (
	// Past this many bytes, the buffer is written between two calls.
	maxBuffered = 4 << 20
	// COPY takes a round trip of its own, which pays from about this many rows.
	copyFrom = 16
)

// Table is where a kind of row is inserted.
type Table struct {
	name    pgx.Identifier
	columns []string
	insert  string
}

// NewTable prepares the statements for rows with these columns.
func NewTable(schema pg.Schema, name string, columns ...string) *Table {
	t := &Table{name: pgx.Identifier{schema.String(), name}, columns: columns}
	parameters := make([]string, len(columns))
	for i := range columns {
		parameters[i] = "$" + strconv.Itoa(i+1)
	}
	t.insert = fmt.Sprintf("insert into %s (%s) values (%s)", t.name.Sanitize(), strings.Join(columns, ", "), strings.Join(parameters, ", "))
	return t
}

// InsertSQL is the statement that writes one row.
func (t *Table) InsertSQL() string { return t.insert }

// Row is a row to insert. It must not change after it is handed over.
type Row interface {
	// Values gives pgx the row's values, in the order of the table's columns.
	Values() []any
	// Size is roughly how many bytes the row holds.
	Size() int
}

type buffer struct {
	table *Table
	rows  []Row
}

// Insert adds a row in tx. In one of our transactions it is buffered until the
// commit; in any other, and inside a savepoint, it is written now. Rows reach a
// table in the order of the calls.
func Insert(ctx context.Context, tx pgx.Tx, table *Table, row Row) error {
	t := owner(tx)
	if t == nil || t.savepoints > 0 || t.writeThrough {
		_, err := tx.Exec(ctx, table.insert, row.Values()...)
		return pg.Own(err)
	}
	i := slices.IndexFunc(t.buffers, func(b buffer) bool { return b.table == table || b.table.insert == table.insert })
	if i < 0 {
		i, t.buffers = len(t.buffers), append(t.buffers, buffer{table: table})
	}
	t.buffers[i].rows = append(t.buffers[i].rows, row)
	t.buffered += row.Size()
	return nil
}

// Flush writes what tx has buffered, and stops buffering until the user's code returns.
func Flush(ctx context.Context, tx pgx.Tx) error {
	t := owner(tx)
	if t == nil {
		return nil
	}
	t.writeThrough = true
	return t.flush(ctx, nil)
}

// flush sends the buffered rows, together with what more queues.
func (t *Tx) flush(ctx context.Context, more func(*pgx.Batch)) error {
	var batch pgx.Batch
	for _, b := range t.buffers {
		if len(b.rows) < copyFrom {
			for _, row := range b.rows {
				batch.Queue(b.table.insert, row.Values()...)
			}
		} else if err := t.copy(ctx, b); err != nil {
			return err
		}
	}
	if more != nil {
		more(&batch)
	}
	// After a failure the rows stay buffered, in case the user's code ignores it.
	if err := t.send(ctx, &batch); err != nil {
		return err
	}
	t.buffers, t.buffered = nil, 0
	return nil
}

func (t *Tx) copy(ctx context.Context, b buffer) error {
	return t.bounded(ctx, func(ctx context.Context) error {
		_, err := t.raw.CopyFrom(ctx, b.table.name, b.table.columns,
			pgx.CopyFromSlice(len(b.rows), func(i int) ([]any, error) { return b.rows[i].Values(), nil }))
		return err
	})
}
