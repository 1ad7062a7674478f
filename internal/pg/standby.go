package pg

const (
	// HasSyncStandby is an SQL condition: the server is set to have a synchronous standby. A commit
	// is then visible before the standby has it if its wait was cancelled, or if it did not wait.
	// A reload can change it, so ask in the round trip that reads the rows, and never keep the answer.
	HasSyncStandby = `(pg_catalog.current_setting('synchronous_standby_names') <> '')`

	// WaitForSyncStandby is an SQL expression that makes this transaction's commit wait for that standby,
	// whatever the session's synchronous_commit. The standby then has every commit that was visible
	// before, since the log is shipped in order. Only a transaction that writes or locks a row waits.
	WaitForSyncStandby = `
		case when ` + HasSyncStandby + ` and pg_catalog.current_setting('synchronous_commit') <> 'remote_apply'
			then pg_catalog.set_config('synchronous_commit', 'on', true) end`
)
