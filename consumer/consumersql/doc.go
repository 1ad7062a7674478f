// Package consumersql is for handlers that use database/sql, or what is built on it, such as GORM, sqlx and sqlc.
//
// A handler gets a real *sql.Tx on the transaction that stores its message's receipt, with every guarantee
// of package consumer. Values bind and scan as they do with pgx's driver, github.com/jackc/pgx/v5/stdlib.
// The methods of outbox.Outbox and effect.Queue whose names end in SQL add events, timers and effects to it.
//
// Return nil to commit, and an error to roll back. A handler that calls Commit or Rollback fails, and
// nothing of its message is stored, so do not defer Rollback. The *sql.Tx ends when the handler returns.
//
// To adopt it:
//
//	queries := store.New(tx)                   // sqlc
//	x := &sqlx.Tx{Tx: tx, Mapper: base.Mapper} // sqlx, where base is your *sqlx.DB
//	db := orm.WithContext(ctx)                 // GORM, where orm is your *gorm.DB
//	db.Statement.ConnPool = tx
package consumersql
