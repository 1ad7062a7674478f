package sqltx_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"net/netip"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/lib/pq"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/internal/sqltx"
)

// compare requires that observe sees the same through this driver as through pgx's, in each query mode.
func compare(t *testing.T, observe func(*sql.Tx) []string) {
	t.Parallel()
	url := testenv.DatabaseURL(t)
	testenv.Exec(t, testenv.Pool(t, url), `create type mood as enum ('calm'); create domain cents as bigint`)
	// A pool's AfterConnect may change how a type is read.
	register := func(_ context.Context, conn *pgx.Conn) error {
		conn.TypeMap().RegisterType(&pgtype.Type{Name: "timestamp", OID: pgtype.TimestampOID, Codec: &pgtype.TimestampCodec{ScanLocation: time.FixedZone("east", 3600)}})
		return nil
	}
	for _, mode := range []string{"cache_statement", "cache_describe", "exec", "simple_protocol"} {
		config, err := pgx.ParseConfig(url + "&default_query_exec_mode=" + mode)
		require.NoError(t, err)
		db := stdlib.OpenDB(*config, stdlib.OptionAfterConnect(register))
		defer db.Close()
		theirs, err := db.Begin()
		require.NoError(t, err)
		want := observe(theirs)
		require.NoError(t, theirs.Commit(), "no statement may abort the transaction, or the rest would agree by failing")

		conn, err := pgx.ConnectConfig(t.Context(), config)
		require.NoError(t, err)
		defer conn.Close(t.Context())
		require.NoError(t, register(t.Context(), conn))
		require.NoError(t, pgx.BeginFunc(t.Context(), conn, func(tx pgx.Tx) error {
			return sqltx.Run(t.Context(), tx, func(ours *sql.Tx) error {
				assert.Equal(t, want, observe(ours), mode)
				return nil
			})
		}))
	}
}

var expressions = []string{
	`true`, `(-3)::int2`, `4`, `9223372036854775807`, `1.1::float4`, `1.1::float8`, `'NaN'::float8`, `7::oid`, `'7'::xid`, `'7'::cid`, `'7'::xid8`,
	`12345678901234567890.123456789`, `1.5::numeric(10, 2)`, `150::numeric(3, -1)`, `'NaN'::numeric`, `5::cents`, `'1.50'::money`,
	`'é'::text`, `''::text`, `'a'::varchar`, `'a'::varchar(9)`, `'a'::char(3)`, `'a'::"char"`, `'a'::name`, `'calm'::mood`, `'\x00ff'::bytea`, `''::bytea`,
	`date '2024-02-29'`, `date 'infinity'`, `timestamp '2024-02-29 10:00:00.123456'`, `'2024-02-29 10:00+05'::timestamptz(3)`, `timestamptz '-infinity'`,
	`time '10:00:01.5'`, `'10:00+02'::timetz(0)`, `interval '1 day 2 s'`, `'1 day'::interval day`, `'1 s'::interval(2)`,
	`'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'::uuid`, `'{"a": 1}'::json`, `'{"a": 1}'::jsonb`, `'null'::jsonb`, `'"text"'::jsonb`,
	`array[1, null]`, `array['a', 'b c']`, `'{}'::text[]`, `int4range(1, 5)`, `row(1, 'a')`, `'10.0.0.1'::inet`, `point(1, 2)`,
	`B'101'::varbit(5)`, `B'101'::varbit`, `B'1'`, `null`, `null::int`, `null::bytea`, `null::jsonb`, `null::timestamptz`,
}

func TestValuesAndColumnTypesAreThoseOfPgxsDriver(t *testing.T) {
	compare(t, func(tx *sql.Tx) (seen []string) {
		for _, expression := range expressions {
			rows, err := tx.Query(`select ` + expression + ` as "Name"`)
			require.NoError(t, err, expression)
			types, err := rows.ColumnTypes()
			require.NoError(t, err)
			var value any
			require.True(t, rows.Next())
			require.NoError(t, rows.Scan(&value), expression)
			require.NoError(t, rows.Close())
			c := types[0]
			seen = append(seen, fmt.Sprintf("%s: %T %[2]v %s %s %s %s %s %s", expression, value, c.Name(), c.DatabaseTypeName(), c.ScanType(),
				fmt.Sprint(c.Length()), fmt.Sprint(c.DecimalSize()), fmt.Sprint(c.Nullable())))
		}
		return seen
	})
}

type reference string

func (r reference) Value() (driver.Value, error) {
	if r == "" {
		return nil, errors.New("the reference is empty")
	}
	return "ref-" + string(r), nil
}

func TestArgumentsBindAsWithPgxsDriver(t *testing.T) {
	type status string
	when := time.Date(2024, 2, 29, 10, 0, 0, 123456789, time.FixedZone("", 7200))
	arguments := map[string][]any{
		"text":        {"é", "", nil, (*string)(nil), status("open"), reference("1"), reference(""), (*reference)(nil), sql.NullString{}, sql.Named("n", "x")},
		"bigint":      {int8(1), uint64(math.MaxInt64), new(7), sql.Null[int64]{V: 3, Valid: true}, "12"},
		"numeric":     {1.1, "12345678901234567890.123", uint64(math.MaxUint64)},
		"bytea":       {[]byte(nil), []byte{}, []byte{0, 255}},
		"timestamptz": {when, &when, sql.NullTime{}},
		"timestamp":   {when},
		"interval":    {90 * time.Second},
		"uuid":        {uuid.MustParse("a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"), uuid.NullUUID{}},
		"jsonb":       {`{"a": 1}`, json.RawMessage(`[1]`), map[string]int{"a": 1}},
		"text[]":      {[]string{"a", "b c"}, []string(nil), pq.Array([]string{"a"})},
		"inet":        {netip.MustParseAddr("127.0.0.1")},
	}
	compare(t, func(tx *sql.Tx) (seen []string) {
		for _, name := range slices.Sorted(maps.Keys(arguments)) {
			for _, argument := range arguments[name] {
				var bound sql.NullString
				err := tx.QueryRow(`select $1::`+name+`::text`, argument).Scan(&bound)
				seen = append(seen, fmt.Sprint(name, bound, err))
			}
		}
		return seen
	})
}

func TestScannersAndResultsAreAsWithPgxsDriver(t *testing.T) {
	compare(t, func(tx *sql.Tx) []string {
		var id uuid.UUID
		var viaPq, viaPgx []int64
		var document json.RawMessage
		var missing *int
		require.NoError(t, tx.QueryRow(`select 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'::uuid, array[1, 2], array[3], '{"a": 1}'::jsonb, null::int`).
			Scan(&id, pq.Array(&viaPq), pgtype.NewMap().SQLScanner(&viaPgx), &document, &missing))
		result, err := tx.Exec(`select generate_series(1, @n::int)`, pgx.NamedArgs{"n": 3})
		require.NoError(t, err)

		statement, err := tx.Prepare(`select $1::bigint + 1`)
		require.NoError(t, err)
		var sum int
		require.NoError(t, statement.QueryRow(1).Scan(&sum))
		_, err = statement.Exec(2)
		require.NoError(t, err)

		// A result with no rows keeps its columns while the connection goes on.
		empty, err := tx.Query(`select 1 as first where false`)
		require.NoError(t, err)
		defer empty.Close()
		noRows := tx.QueryRow(`select 1 as first where false`).Scan(new(int))
		return []string{
			fmt.Sprint(id, viaPq, viaPgx, string(document), missing, sum, noRows),
			fmt.Sprint(result.RowsAffected()), fmt.Sprint(result.LastInsertId()), fmt.Sprint(empty.Columns()),
		}
	})
}

// Before Go 1.27 both drivers refuse most of these, and from then on both fill them.
func TestSlicesMapsAndStructsScanAsWithPgxsDriver(t *testing.T) {
	type amount int64
	compare(t, func(tx *sql.Tx) (seen []string) {
		for _, c := range []struct {
			expression string
			target     any
		}{
			{`array[1, 2]`, new([]int64)}, {`null::text[]`, new([]string)}, {`array['a']`, new(pgtype.FlatArray[string])},
			{`'{"a": 1}'::jsonb`, new(map[string]int)}, {`'{"a": 1}'::jsonb`, new(struct{ A int })}, {`int4range(1, 5)`, new(pgtype.Range[int32])},
			{`'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'::uuid`, new([16]byte)}, {`1.5`, new([]byte)}, {`7`, new(amount)}, {`7`, new(string)},
			{`date '2024-02-29'`, new(time.Time)}, {`null::int`, new(int)},
		} {
			err := tx.QueryRow(`select ` + c.expression).Scan(c.target)
			seen = append(seen, fmt.Sprint(c.expression, reflect.ValueOf(c.target).Elem(), err))
		}
		return seen
	})
}
