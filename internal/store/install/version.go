package installstore

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/oncepost/oncepost/internal/outage"
	"github.com/oncepost/oncepost/internal/pg"
)

// Installed returns the schema's version, 0 if it has none, and the oldest
// version whose programs work with it.
func Installed(ctx context.Context, pool *pgxpool.Pool, s pg.Schema) (version, compatibleWith int, err error) {
	err = pool.QueryRow(ctx, s.SQL(`select version, compatible_with from {schema}.installation`), pgx.QueryExecModeExec).
		Scan(&version, &compatibleWith)
	if pg.Code(err) == "42P01" {
		return 0, 0, nil
	}
	return version, compatibleWith, err
}

// Check reads the schema's version. A wrong one gives [pg.ErrIncompatible].
func Check(ctx context.Context, pool *pgxpool.Pool, s pg.Schema) error {
	version, compatibleWith, err := Installed(ctx, pool, s)
	switch {
	case err != nil:
		return fmt.Errorf("read the version of schema %s: %w", s, err)
	case version < pg.SchemaVersion:
		return fmt.Errorf("%w: schema %s is at version %d and this program needs %d; run: oncepost migrate --schema %s",
			pg.ErrIncompatible, s, version, pg.SchemaVersion, s)
	case compatibleWith > pg.SchemaVersion:
		return fmt.Errorf("%w: schema %s is at version %d, which needs a program written for %d or later, and this one is for %d; upgrade the program",
			pg.ErrIncompatible, s, version, compatibleWith, pg.SchemaVersion)
	}
	return nil
}

// AwaitReady is a long-running process's first step. It waits out an outage,
// and fails on what waiting cannot mend: the wrong schema version, a refused
// login, a missing grant, or a pooler that loses prepared statements.
func AwaitReady(ctx context.Context, pool *pgxpool.Pool, s pg.Schema, logger *slog.Logger) error {
	waiting := outage.NewLog(logger, "PostgreSQL").Waiter()
	for {
		err := pg.Bounded(ctx, pool, pg.Timeout, func(ctx context.Context) error {
			if err := Check(ctx, pool, s); err != nil {
				return err
			}
			return pg.CheckPooler(ctx, pool)
		})
		switch code := pg.Code(err); {
		case err == nil:
			waiting.Succeeded()
			return nil
		case errors.Is(err, pg.ErrIncompatible), refusedCertificate(err),
			code == "28000", code == "28P01", code == "3D000", code == "42501":
			return err
		}
		if err := waiting.Wait(ctx, err); err != nil {
			return err
		}
	}
}

func refusedCertificate(err error) bool {
	_, refused := errors.AsType[*tls.CertificateVerificationError](err)
	return refused
}
