package repair

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/oncepost/oncepost/console/internal/access"
	"github.com/oncepost/oncepost/internal/admin"
	"github.com/oncepost/oncepost/internal/prose"
)

type erase struct {
	Key      string `json:"key" doc:"The Kafka key, or effect's name, whose content to erase."`
	KeyBytes []byte `json:"key_base64" doc:"The same, for a key that is not text."`
	Tenant   string `json:"tenant" doc:"The tenant whose content to erase; with a key, only that key's."`
}

func (e erase) request() admin.EraseRequest {
	return admin.EraseRequest{Key: e.Key + string(e.KeyBytes), Tenant: e.Tenant}
}

func (e erase) plan(ctx context.Context, p *planning) (plan admin.ErasePlan, err error) {
	if e.Key != "" && len(e.KeyBytes) > 0 || e.request() == (admin.EraseRequest{}) {
		return plan, badRequestf("Say what to erase: give a tenant, one of key and key_base64, or both.")
	}
	// Counting is long, so the run does it again, and shows progress. The time alone keeps later work out.
	if p.starting {
		if p.pins.Last != 0 {
			plan.At = time.UnixMicro(p.pins.Last)
		}
		return plan, nil
	}
	plan, err = p.admin.PlanErase(ctx, e.request(), nil)
	p.pins.Last = plan.At.UnixMicro()
	return plan, err
}

func (e erase) describe(found admin.ErasePlan) Plan {
	summary := fmt.Sprintf("Erase for good: %s. This is for %s.", found.Counts, e.scope())
	plan := Plan{Summary: summary, Destructive: true, Count: found.Counts.Total(), basis: true}
	if name := e.request().Key + e.Tenant; plan.Count+found.LeftCount == 0 && name != strings.TrimSpace(name) {
		plan.notef("Nothing matches, and the name begins or ends with a space. It must match exactly.")
	}
	listWork(plan.warnf, "Pending, and would be lost", found.Lost, found.Counts.Lost())
	listWork(plan.notef, "Cannot be erased yet", found.Left, found.LeftCount)
	for _, sentence := range found.Unreachable {
		plan.notef("%s", sentence)
	}
	return plan
}

// scope is shown because a field that was left blank widens the erase.
func (e erase) scope() string {
	switch request := e.request(); {
	case request.Key == "":
		return fmt.Sprintf("every key of the tenant %q", request.Tenant)
	case request.Tenant == "":
		return fmt.Sprintf("the key %.200q in every tenant", request.Key)
	default:
		return fmt.Sprintf("the key %.200q in the tenant %q", request.Key, request.Tenant)
	}
}

func listWork(notef func(string, ...any), heading string, listed []admin.PendingWork, count int64) {
	for _, work := range listed {
		notef("%s: %s", heading, work)
	}
	if more := count - int64(len(listed)); more > 0 {
		notef("%s: %d more", heading, more)
	}
}

// run keeps the key, which may be personal data, out of what is stored.
func (e erase) run(ctx context.Context, j *job, shown admin.ErasePlan) (admin.Erased, string, error) {
	plan, err := j.admin.PlanErase(ctx, e.request(), j.stage("rows counted"))
	if err != nil {
		return admin.Erased{}, "", err
	}
	if !shown.At.IsZero() {
		plan.At = shown.At
	}
	done, err := j.admin.Erase(ctx, j.by, plan, j.stage("rows looked at"))
	summary := fmt.Sprintf("Erased: %s.", done.Counts)
	if err == nil && done.LeftCount > 0 { // the command fails too
		err = access.Problemf(http.StatusConflict, "%s The content of %s is still stored; a new plan says why.", summary, prose.Plural(done.LeftCount, "thing"))
	}
	return done, summary, err
}
