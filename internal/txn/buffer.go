package txn

import (
	"cmp"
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
	// queue, if set, writes the rows in place of the insert.
	queue func(*pgx.Batch, []Row)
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

// WithInsert replaces the statement that writes one row, which takes the same parameters. COPY does without it.
func (t *Table) WithInsert(statement string) *Table {
	t.insert = statement
	return t
}

// NewTableFunc is for rows that are not plain inserts. queue adds the statements that write some, which it gets in order.
func NewTableFunc(schema pg.Schema, name string, queue func(*pgx.Batch, []Row)) *Table {
	t := NewTable(schema, name)
	t.queue = queue
	return t
}

func (t *Table) queueRows(batch *pgx.Batch, rows []Row) {
	if t.queue != nil {
		t.queue(batch, rows)
		return
	}
	for _, row := range rows {
		batch.Queue(t.insert, row.(PlainRow).Values()...)
	}
}

// InsertSQL is the statement that writes one row.
func (t *Table) InsertSQL() string { return t.insert }

// Row is a row to write. It must not change after it is handed over.
type Row interface {
	// Size is roughly how many bytes the row holds.
	Size() int
}

// PlainRow is what each row of a table from [NewTable] must be.
type PlainRow interface {
	Row
	// Values gives pgx the row's values, in the order of the table's columns.
	Values() []any
}

type buffer struct {
	table *Table
	rows  []Row
}

// Insert adds a row in tx. In one of our transactions it is buffered until the
// commit, or a statement that could tell; in any other it is written now. Rows
// reach a table in the order of the calls.
func Insert(ctx context.Context, tx pgx.Tx, table *Table, row Row) error {
	t := owner(ctx, tx)
	if t == nil && table.queue != nil {
		return Query(ctx, tx, func(batch *pgx.Batch) { table.queue(batch, []Row{row}) })
	}
	if t == nil {
		_, err := tx.Exec(ctx, table.insert, row.(PlainRow).Values()...)
		return pg.MarkInternal(err)
	}
	if err := t.gone(); err != nil {
		return err
	}
	if t.aborted() {
		return errAborted
	}
	i := slices.IndexFunc(t.buffers, func(b buffer) bool { return b.table == table || b.table.insert == table.insert })
	if i < 0 {
		i, t.buffers = len(t.buffers), append(t.buffers, buffer{table: table})
	}
	t.buffers[i].rows = append(t.buffers[i].rows, row)
	t.buffered += row.Size()
	if t.unwatched && !t.conn.PgConn().IsBusy() {
		return t.noteInternal(t.flush(ctx, nil))
	}
	return nil
}

// Flush writes what tx has buffered.
func Flush(ctx context.Context, tx pgx.Tx) error {
	t := owner(ctx, tx)
	if t == nil {
		return nil
	}
	if err := t.gone(); err != nil {
		return err
	}
	return t.noteInternal(t.flush(ctx, nil))
}

// Query runs oncepost's own statements for the user's code, after what tx has buffered and in the same round trip.
func Query(ctx context.Context, tx pgx.Tx, queue func(*pgx.Batch)) error {
	t := owner(ctx, tx)
	if t == nil {
		var batch pgx.Batch
		queue(&batch)
		return pg.MarkInternal(tx.SendBatch(ctx, &batch).Close())
	}
	if err := cmp.Or(t.gone(), t.fatal); err != nil {
		return err
	}
	if t.conn.PgConn().IsBusy() {
		return errBusy
	}
	return t.note(t.noteInternal(t.flush(ctx, queue)))
}

// flush sends the buffered rows, together with what more queues.
func (t *Tx) flush(ctx context.Context, more func(*pgx.Batch)) error {
	if len(t.buffers) == 0 && more == nil {
		return nil
	}
	// After a failure they can go too: it is fatal, or a rollback to a savepoint from before them must follow.
	buffers := t.buffers
	t.buffers, t.buffered = nil, 0
	return t.runShielded(ctx, func(ctx context.Context) error {
		var batch pgx.Batch
		for _, b := range buffers {
			if len(b.rows) < copyFrom || b.table.queue != nil {
				b.table.queueRows(&batch, b.rows)
				continue
			}
			rows := pgx.CopyFromSlice(len(b.rows), func(i int) ([]any, error) { return b.rows[i].(PlainRow).Values(), nil })
			if _, err := t.raw.CopyFrom(ctx, b.table.name, b.table.columns, rows); err != nil {
				return err
			}
		}
		if more != nil {
			more(&batch)
		}
		return t.raw.SendBatch(ctx, &batch).Close()
	})
}
