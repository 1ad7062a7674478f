package consumer

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
)

// Kafka holds this text across upgrades, and a restore is detected by it.
func TestAnOffsetsMetadataNeverChanges(t *testing.T) {
	const golden = "oncepost/1 consumer=fe14010b4fe83303 start=40 revision=2"
	ledger, renamed := &Consumer{config: Config{Name: "ledger"}}, &Consumer{config: Config{Name: "books"}}

	require.Equal(t, golden, fmt.Sprintf(markFormat, ledger.nameDigest(), 40, 2))
	require.Equal(t, commit{mark: mark{start: 40, next: 99, revision: 2}, ours: true}, ledger.parseCommit(99, golden))
	require.Equal(t, commit{mark: mark{next: 99}}, renamed.parseCommit(99, golden))
}
