package servers

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// Backup takes a base backup and returns it as a stopped server with a port of
// its own. To restore it, stop the original, copy its Port and Start the backup.
func (p *Postgres) Backup(ctx context.Context) (*Postgres, error) {
	return p.baseBackup(ctx)
}

// Standby is like Backup, but once started the copy streams from this server
// until it is promoted with pg_promote().
func (p *Postgres) Standby(ctx context.Context) (*Postgres, error) {
	return p.baseBackup(ctx, "--write-recovery-conf")
}

func (p *Postgres) baseBackup(ctx context.Context, flags ...string) (*Postgres, error) {
	if !exists(filepath.Join(p.binDir, "pg_basebackup")) {
		return nil, fmt.Errorf("%s has no pg_basebackup; install PostgreSQL or micromamba", p.binDir)
	}
	backup, err := newPostgres(ctx, p.binDir, p.password, p.Settings, p.diskMB)
	if err != nil {
		return nil, err
	}
	if err := p.copyTo(ctx, backup, flags...); err != nil {
		return nil, errors.Join(err, backup.Close())
	}
	return backup, nil
}

// copyTo replaces the data of a stopped server with a base backup of this one.
func (p *Postgres) copyTo(ctx context.Context, target *Postgres, flags ...string) error {
	if err := target.emptyDataDir(); err != nil {
		return err
	}
	args := append([]string{"--dbname", p.URL(), "--pgdata", target.DataDir(), "--checkpoint", "fast", "--no-sync"}, flags...)
	return run(p.Command(ctx, "pg_basebackup", args...))
}

// AwaitStreaming waits until a standby streams from this server.
func (p *Postgres) AwaitStreaming(ctx context.Context) error {
	return p.await(ctx, "a standby", "postgres", `select exists (select from pg_stat_replication where state = 'streaming')`)
}

// Promote makes a running standby a primary, on a new timeline.
func (p *Postgres) Promote(ctx context.Context) error {
	promoted, err := value[bool](ctx, p.URL(), `select pg_promote(wait_seconds => 120)`)
	if err != nil {
		return fmt.Errorf("promote the standby: %w", err)
	}
	if !promoted {
		return errors.New("the standby was not promoted in time; see " + p.LogPath())
	}
	return nil
}

// Snapshot copies the files of a stopped or killed server, as a storage snapshot
// does, and returns them as a stopped server with a port of its own. Nothing in
// the files says that they are a copy.
func (p *Postgres) Snapshot(ctx context.Context) (*Postgres, error) {
	if p.Running() {
		return nil, errRunning
	}
	snapshot, err := newPostgres(ctx, p.binDir, p.password, p.Settings, p.diskMB)
	if err != nil {
		return nil, err
	}
	if err := run(p.user.command(ctx, "cp", "-Rp", p.DataDir()+"/.", snapshot.DataDir())); err != nil {
		return nil, errors.Join(err, snapshot.Close())
	}
	return snapshot, nil
}

func (p *Postgres) archiveWAL() error {
	archive := filepath.Join(p.dir, "archive")
	// The rename keeps a recovery from reading half a file.
	p.Settings = append(p.Settings, "archive_mode=on",
		fmt.Sprintf("archive_command=cp %%p '%[1]s/%%f.new' && mv '%[1]s/%%f.new' '%[1]s/%%f'", archive),
		fmt.Sprintf("restore_command=cp '%s/%%f' %%p", archive))
	return errors.Join(os.Mkdir(archive, 0o700), p.user.chown(archive))
}

// CreateRestorePoint names this moment for RecoverTo, and waits until the archive
// has it. The server needs ArchiveWAL.
func (p *Postgres) CreateRestorePoint(ctx context.Context, name string) error {
	segment, err := value[string](ctx, p.URL(), `select pg_walfile_name(pg_create_restore_point($1))`, name)
	if err == nil {
		err = p.Exec(ctx, "postgres", `select pg_switch_wal()`)
	}
	if err != nil {
		return err
	}
	return p.await(ctx, "the archive", "postgres", `select left(last_archived_wal, 24) >= $1 from pg_stat_archiver`, segment)
}

// RecoverTo starts a Backup that has never run, and replays the archive up to a
// restore point. It returns when the server takes writes, on a new timeline.
func (p *Postgres) RecoverTo(ctx context.Context, restorePoint string) error {
	if _, err := p.WriteFile("data/recovery.signal", nil); err != nil {
		return err
	}
	p.Settings = append(p.Settings, "recovery_target_name="+restorePoint, "recovery_target_action=promote", "recovery_target_timeline=current")
	if err := p.Start(ctx); err != nil {
		return err
	}
	return p.await(ctx, "the end of recovery", "postgres", `select not pg_is_in_recovery()`)
}
