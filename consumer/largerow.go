package consumer

import (
	"context"
	"errors"

	"github.com/oncepost/oncepost/internal/kafka"
	positionstore "github.com/oncepost/oncepost/internal/store/position"
)

// withRoom runs a batch. If that finds a large quarantine row next, it runs again with
// room for the row from the process's budget. The wait for room holds no permit.
func (w *worker) withRoom(ctx context.Context, batch func(context.Context) error) error {
	release := func() {}
	defer func() { release() }()
	for w.rowBytes = w.config.BatchBytes; ; {
		err := batch(ctx)
		large, is := errors.AsType[positionstore.LargeRowError](err)
		if !is {
			return err
		}
		release()
		reserved, err := kafka.Reserve(ctx, int64(large.Size))
		if err != nil {
			return err
		}
		release, w.rowBytes = reserved, large.Size
	}
}
