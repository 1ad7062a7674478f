package consumer

import (
	"testing"

	"github.com/stretchr/testify/require"
)

// Kafka holds this text across upgrades, and a restore is detected by it.
func TestAnOffsetsMetadataNeverChanges(t *testing.T) {
	const golden = "oncepost/1 consumer=fe14010b4fe83303 start=40 revision=2"

	require.Equal(t, golden, checkpoint{start: 40, revision: 2}.metadata("ledger"))
	require.Equal(t, checkpoint{start: 40, next: 99, revision: 2, ours: true}, parseCheckpoint(99, golden, "ledger"))
	require.Equal(t, checkpoint{next: 99}, parseCheckpoint(99, golden, "books"))
}
