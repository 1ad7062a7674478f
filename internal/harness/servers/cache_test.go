package servers

import (
	"errors"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
)

func TestInterruptedInstallIsRedoneOnce(t *testing.T) {
	t.Setenv("ONCEPOST_CACHE_DIR", t.TempDir())
	interrupted := errors.New("interrupted")
	_, err := cached(t.Context(), nil, "program", func(dir string) error {
		return errors.Join(os.MkdirAll(filepath.Join(dir, "half"), 0o755), interrupted)
	})
	require.ErrorIs(t, err, interrupted)

	var installs atomic.Int32
	var group errgroup.Group
	for range 8 {
		group.Go(func() error {
			_, err := cached(t.Context(), nil, "program", func(dir string) error {
				installs.Add(1)
				return os.Mkdir(dir, 0o755) // fails if the first attempt's files are still there
			})
			return err
		})
	}
	require.NoError(t, group.Wait())
	require.EqualValues(t, 1, installs.Load())
}
