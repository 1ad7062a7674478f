package relay

import (
	"context"
	"time"

	"github.com/oncepost/oncepost/internal/outage"
)

// A republish sends the live events again too, since an older one may have overtaken
// them. To finish, it needs a moment in which no live event is sent and not yet recorded.
const (
	republishIdlePoll = time.Second
	republishBusyPoll = 50 * time.Millisecond
	pausePoll         = 5 * time.Millisecond
	// After this long the relay goes on, and the republish must ask again.
	maxPause = 2 * time.Second
)

// watchRepublishes tells the sender when one asks for a pause.
func (t *term) watchRepublishes(s *sender) {
	for wait := republishIdlePoll; outage.Sleep(t.reading, wait) == nil; {
		// With no event on its way, a republish needs no pause. So an idle relay does not ask.
		if !s.sentLately.Swap(false) && !s.anyHold.Load() && wait == republishIdlePoll {
			continue
		}
		running, wanted, _ := t.lease.PauseWanted(t.reading) // the other stages report an outage
		if wait = republishIdlePoll; running {
			wait = republishBusyPoll
		}
		if wanted {
			select {
			case s.pauseWanted <- struct{}{}:
			default:
			}
		}
	}
}

func (s *sender) pause(ctx context.Context) error {
	if err := s.awaitRemovals(); err != nil {
		return err
	}
	if err := s.lease.BeginPause(ctx); err != nil {
		return err
	}
	for deadline := time.Now().Add(maxPause); time.Now().Before(deadline); {
		if paused, err := s.lease.Paused(ctx); err != nil || !paused || outage.Sleep(ctx, pausePoll) != nil {
			break
		}
	}
	return s.lease.EndPause(ctx)
}
