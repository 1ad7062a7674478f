package doctor

import (
	"context"
	"fmt"

	installstore "github.com/oncepost/oncepost/internal/store/install"
)

func (d database) durability(ctx context.Context, report *Report) error {
	server, err := installstore.ReadSettings(ctx, d.pool)
	if err != nil {
		return err
	}
	weak, err := installstore.WeakCommits(ctx, d.pool, d.schema)
	if err != nil {
		return err
	}
	before := len(*report)
	if !server.Fsync {
		report.add(Fail, "durability", "fsync is off: a power cut can corrupt the database", "set fsync = on, unless the storage makes commits durable by other means")
	}
	for _, setting := range weak {
		d.reportWeakCommit(report, setting)
	}
	if !server.FullPageWrites {
		report.add(Warn, "durability", "full_page_writes is off: a power cut can tear pages", "set full_page_writes = on, unless the storage writes pages whole")
	}
	if len(*report) == before {
		report.ok("durability", "fsync is on, and synchronous_commit is %s", server.SynchronousCommit)
	}
	return nil
}

func (d database) reportWeakCommit(report *Report, setting installstore.WeakCommit) {
	scope, remedy := describeScope(setting)
	fact := fmt.Sprintf("synchronous_commit is %s for %s", setting.Value, scope)
	switch harmless := fmt.Sprintf("%s, which cannot write to schema %s", fact, d.schema); {
	case setting.Writes && setting.Value == "local":
		report.add(Fail, "durability", fact+": commits do not wait for the synchronous standby, so a failover can undo ones that were acknowledged or published", remedy)
	case setting.Writes:
		report.add(Fail, "durability", fact+": a crash can undo commits that were acknowledged or published", remedy)
	case setting.Scope == installstore.ForRoleInDatabase:
		report.add(Warn, "durability", harmless+" yet", "before it gets that right, "+remedy)
	default: // roles belong to the whole server, so this may be another application's
		report.ok("durability", "%s", harmless)
	}
}

func describeScope(setting installstore.WeakCommit) (scope, remedy string) {
	reset := func(target string) string {
		return "run: alter " + target + " reset synchronous_commit; sessions that are open keep the old value"
	}
	switch setting.Scope {
	case installstore.ForConnection:
		return "this connection", "remove it from --database-url and PGOPTIONS"
	case installstore.ForRoleInDatabase:
		scope = "role " + setting.Role + " in database " + setting.Database
	case installstore.ForRole:
		scope = "role " + setting.Role
	case installstore.ForDatabase:
		scope = "database " + setting.Database
	case installstore.ForAllRoles:
		return "all roles", reset("role all")
	default:
		return "the server", "set synchronous_commit = on in its configuration"
	}
	return scope, reset(scope)
}
