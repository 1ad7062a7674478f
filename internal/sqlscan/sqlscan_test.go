package sqlscan_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/internal/sqlscan"
)

func local(name string) []sqlscan.Setting   { return []sqlscan.Setting{{Name: name}} }
func session(name string) []sqlscan.Setting { return []sqlscan.Setting{{Name: name, Session: true}} }

var settingsBySQL = map[string][]sqlscan.Setting{
	`SET LOCAL search_path TO a, b`:                            local("search_path"),
	"-- why\r\nset/**/local\n\"App\" . Tenant='x'":             local("app.tenant"),
	`set local role none`:                                      local("role"),
	`set local role = 'a'`:                                     local("role"),
	`set local role.kind = 'a'`:                                local("role.kind"),
	`set local.x = 1`:                                          session("local.x"),
	`set session time zone 'UTC'`:                              session("timezone"),
	`set local schema 'a'`:                                     local("search_path"),
	`set session authorization a`:                              session("session_authorization"),
	`set local session authorization a`:                        local("session_authorization"),
	`set transaction read only`:                                local(sqlscan.ReadOnly),
	`reset role`:                                               session("role"),
	`reset app.x;`:                                             session("app.x"),
	`reset all`:                                                session(""),
	`update pg_catalog.pg_settings set setting = 1`:            session(""),
	`select SET_CONFIG('App.X'::text, f(a, b), TRUE)`:          local("app.x"),
	`select "set_config"($$app.x$$, array[1,2]::text, 't')`:    local("app.x"),
	`select set_config('app.x', $1, $2)`:                       session("app.x"),
	`select set_config($2, $1, true)`:                          {{Parameter: 2}},
	`select set_config('app.' || $1, '', true)`:                local(""),
	`select set_config(E'app.\x61', '', true)`:                 local(""),
	`select set_config('app.a' 'b', '', true)`:                 local(""),
	`select E'it\'s'; set local a.b = 1`:                       local("a.b"),
	`select 'c:\'; set local a.b = 1`:                          local("a.b"),
	`select a$b$; set local a.b = 1`:                           local("a.b"),
	`do $a$ begin if x then set local a.b = 1; end if; end$a$`: local("a.b"),
	`do 'begin execute ''set local a.b = 1''; end'`:            local("a.b"),
	`begin execute format('set local a.%I = 1', x); end`:       local(""),
	`begin execute 'set local a.b_' || x || ' = 1'; end`:       local(""),

	`update t set role = 1`: nil,
	`insert into t values (1) on conflict (a) do update set b = 2`:  nil,
	`select 'x; set role a', "; set role a", $q$ $$; set role a$q$`: nil,
	`/* /* nested */ ; set role a */ select 1 -- ; set role a`:      nil,
}

func TestSettingsAreFoundHoweverTheyAreWritten(t *testing.T) {
	for sql, want := range settingsBySQL {
		effects := sqlscan.Scan(sql)
		assert.Equal(t, want, effects.Settings, sql)
		assert.False(t, effects.Unreadable, sql)
	}
}

func TestOnlyConstantSettingsCanRunBeforeOthersArePutBack(t *testing.T) {
	for sql, want := range map[string]bool{
		`set local role a; set local app.x = 1;`:                                      true,
		`select set_config('a.b', $1::text, true) as t, set_config('role', @r, true)`: true,
		`set local app.x from current`:                                                false,
		`set local role a; delete from t`:                                             false,
		`select set_config('a.b', current_setting('a.b'), true)`:                      false,
		`select set_config('a.b', current_user, true)`:                                false,
		`select set_config('a.b', $1, true) where false`:                              false,
		`select 1`: false,
	} {
		assert.Equal(t, want, sqlscan.Scan(sql).OnlySets, sql)
	}
}

func TestCodeThatCannotBeReadMayDoAnything(t *testing.T) {
	for sql, want := range map[string]bool{
		`execute prepared(1)`:                                               true,
		`begin execute command; end`:                                        true,
		`begin execute 'select ' || name || '()'; end`:                      true,
		`do language plpython3u $$ pass $$`:                                 true,
		`begin execute 'select 1' into n; end`:                              false,
		`begin execute format('insert into %I values (1)', name); end`:      false,
		`insert into t values (1) on conflict do nothing; select t.execute`: false,
	} {
		assert.Equal(t, want, sqlscan.Scan(sql).Unreadable, sql)
	}
}

func TestSavepointsAndCallsAreListed(t *testing.T) {
	effects := sqlscan.Scan(`savepoint A; select s."Pay"(f(1), F (2)); rollback work to savepoint a; release "A"; release savepoint`)
	require.Equal(t, []sqlscan.Savepoint{
		{Command: sqlscan.Define, Name: "a"}, {Command: sqlscan.RollBackTo, Name: "a"},
		{Command: sqlscan.Release, Name: "A"}, {Command: sqlscan.Release, Name: "savepoint"},
	}, effects.Savepoints)
	require.Equal(t, []string{"Pay", "f"}, effects.Calls)
}

func TestAPreparedStatementsNameIsNotSQL(t *testing.T) {
	for text, want := range map[string]bool{
		"select 1": true, "select -1": true, "(select 1)": true, "commit": true, "-- name: X\nupdate t set a = 1": true,
		"get_user": false, "update-balance": false, "insert.order": false, "find user": false, "insert": false, "": false,
	} {
		assert.Equal(t, want, sqlscan.IsStatement(text), text)
	}
}

func FuzzACommentInFrontChangesNothing(f *testing.F) {
	for sql := range settingsBySQL {
		for cut := range len(sql) + 1 {
			f.Add(sql[:cut])
		}
	}
	f.Fuzz(func(t *testing.T, sql string) {
		require.Equal(t, sqlscan.Scan(sql), sqlscan.Scan("/* ' */ "+sql))
	})
}
