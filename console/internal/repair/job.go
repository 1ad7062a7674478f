package repair

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"runtime/debug"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/oncepost/oncepost/console/internal/access"
	"github.com/oncepost/oncepost/internal/admin"
	"github.com/oncepost/oncepost/internal/outage"
	"github.com/oncepost/oncepost/internal/prose"
	"github.com/oncepost/oncepost/internal/reportjson"
	repairstore "github.com/oncepost/oncepost/internal/store/repair"
)

const (
	renewInterval = 500 * time.Millisecond
	// runTimeout only ends a repair that hangs. Most have a timeout on each transaction too.
	runTimeout = 12 * time.Hour
	// The end of a repair is stored through an outage of this length, or briefly once the console is stopping.
	finishPatience, finishGrace = time.Minute, 2 * time.Second
)

// job is what a repair's run step works with.
type job struct {
	admin *admin.Admin
	by    admin.By

	mu       sync.Mutex
	progress repairstore.Progress
}

// stage begins a count of what, such as "records discarded".
func (j *job) stage(what string) admin.Progress {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.progress.Stage, j.progress.Done = what, 0
	return func(done int64) {
		j.mu.Lock()
		defer j.mu.Unlock()
		if j.progress.Done = done; j.progress.Total > 0 {
			j.progress.Total = max(j.progress.Total, done)
		}
	}
}

func (j *job) currentProgress() repairstore.Progress {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.progress
}

// carryOut takes a context that never ends.
func (r *Runner) carryOut(ctx context.Context, claim repairstore.Claim, j *job, ready prepared) {
	logger := r.logger.With("repair", claim.ID, "kind", claim.Kind, "actor", claim.Actor)
	running, stop := context.WithTimeout(ctx, runTimeout)
	defer context.AfterFunc(r.interrupted, stop)()
	var renewing sync.WaitGroup
	renewing.Go(func() {
		for outage.Sleep(running, renewInterval) == nil {
			_ = r.store.Renew(running, claim.ID, j.currentProgress()) // the next one makes up for it
		}
	})
	end, err := runGuarded(running, j, ready)
	stop()
	renewing.Wait()

	if err == nil {
		logger.InfoContext(ctx, "repair finished")
	} else {
		logger.ErrorContext(ctx, "repair failed", "error", prose.Explain(err))
		// Any viewer may read it, so it is explained as to one with no roles.
		problem := access.Explain(access.Viewer{}, err)
		if end.Failure, end.Summary = problem.Status, problem.Detail; r.interrupted.Err() != nil {
			end.Failure, end.Summary = http.StatusServiceUnavailable, "The console was stopped, which interrupted it: "+problem.Detail
		}
	}
	finishing, cancel := outage.WithGrace(r.interrupted, finishGrace, errStopping)
	defer cancel(nil)
	_, err = backoff.Retry(finishing, func() (struct{}, error) {
		return struct{}{}, r.store.Finish(finishing, claim.ID, j.currentProgress(), end)
	}, backoff.WithMaxElapsedTime(finishPatience))
	if err != nil {
		logger.ErrorContext(ctx, "the repair's end was not stored, so it will show as interrupted", "error", prose.Explain(err))
	}
}

// runGuarded catches a panic, which off the request's goroutine would end the service that mounts the console.
func runGuarded(ctx context.Context, j *job, ready prepared) (end repairstore.End, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = errors.Join(access.Problemf(http.StatusInternalServerError, "The repair hit a bug; the console's log has more."),
				fmt.Errorf("panic: %v\n%s", cause, debug.Stack()))
		}
	}()
	result, summary, err := ready.run(ctx, j)
	if err != nil {
		return end, err
	}
	encoded, err := reportjson.Marshal(result)
	return repairstore.End{Summary: summary, Result: string(encoded)}, err
}
