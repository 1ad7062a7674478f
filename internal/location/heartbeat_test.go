package location_test

import (
	"testing"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/internal/location"
)

func TestHeartbeatKeepsItsStoredForm(t *testing.T) {
	t.Parallel()
	const stored = "installation=6f1c2a80-3b7e-4d55-9a10-0c5d7e8f9a01 beat=42"
	heartbeat := location.Heartbeat{Installation: uuid.MustParse("6f1c2a80-3b7e-4d55-9a10-0c5d7e8f9a01"), Beat: 42}
	require.Equal(t, stored, heartbeat.String())
	for _, metadata := range []string{stored, "oncepost/1 consumer=00 start=0 revision=0 " + stored} {
		parsed, ok := location.ParseHeartbeat(metadata)
		require.True(t, ok)
		require.Equal(t, heartbeat, parsed)
	}
	for _, metadata := range []string{"", "oncepost/1 consumer=00 start=0 revision=0", "installation=prod beat=1", stored[:len(stored)-2]} {
		_, ok := location.ParseHeartbeat(metadata)
		require.False(t, ok, metadata)
	}
}
