package doctor

import (
	"context"
	"fmt"
	"strings"

	installstore "github.com/oncepost/oncepost/internal/store/install"
)

func (d database) privileges(ctx context.Context, report *Report) error {
	role, installed, err := installstore.Role(ctx, d.pool, d.schema)
	if err != nil || !installed {
		return err
	}
	jobs := d.Jobs
	if len(jobs) == 0 {
		jobs = installstore.Jobs()
	}
	var able, unable []string
	for _, job := range jobs {
		lacking, err := installstore.MissingGrants(ctx, d.pool, d.schema, job)
		switch {
		case err != nil:
			return err
		case len(lacking) == 0:
			able = append(able, string(job))
		case len(d.Jobs) == 0:
			unable = append(unable, string(job))
		default:
			report.add(Fail, "privileges", fmt.Sprintf("role %s lacks what the job %q needs", role, job),
				fmt.Sprintf("in schema %s, grant it %s", d.schema, strings.Join(lacking, "; ")))
		}
	}
	switch {
	case len(able) > 0 && len(unable) > 0:
		report.ok("privileges", "role %s can do: %s; not: %s (--for JOB lists what is missing)", role, strings.Join(able, ", "), strings.Join(unable, ", "))
	case len(able) > 0:
		report.ok("privileges", "role %s can do: %s", role, strings.Join(able, ", "))
	case len(unable) > 0:
		report.add(Fail, "privileges", fmt.Sprintf("role %s can do none of: %s", role, strings.Join(unable, ", ")), "run this with --for JOB to list what to grant")
	}
	return nil
}
