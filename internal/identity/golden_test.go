package identity

import (
	"testing"

	"github.com/stretchr/testify/require"
)

// Providers and other services' inboxes hold these IDs. If this fails, change the code.
func TestEventIDsAndEffectKeysNeverChange(t *testing.T) {
	for _, golden := range []struct {
		identity Identity
		kind     Kind
		ordinal  uint32
		want     string
	}{
		{Identity{"ledger", "default", "", "m-1"}, Event, 0, "a414ce5a-7831-8c3e-8368-17e5a747d2a6"},
		{Identity{"ledger", "default", "", "m-1"}, Event, 1, "6f990696-bba8-803a-a7f0-4a2de36d9184"},
		{Identity{"ledger", "default", "", "m-1"}, Effect, 0, "3789551c-d8fb-8caa-a848-de8d02489e74"},
		{Identity{"ledger", "default", "", "m-1"}, Effect, 256, "d4a4ec0c-63cc-8202-8e78-bd5b2a85c4fe"},
		{Identity{"ledger", "défaut", "/shop", "m-1"}, Event, 0, "e959d860-3ad0-8c50-a6c8-684e6cc15650"},
		{Identity{"ledger", "default", "m", "-1"}, Event, 0, "3209fada-9fa4-86f9-8adf-9226b8ca95c7"},
	} {
		require.Equal(t, golden.want, golden.identity.Derive(golden.kind, golden.ordinal), "%+v", golden)
	}
}
