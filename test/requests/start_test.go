package requests_test

import (
	"net"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/test/internal/rig"
)

func TestAServerOnTheWrongSchemaNeverListens(t *testing.T) {
	l := newLedger(t)
	p := l.Start(rig.LedgerProgram, rig.Args("serve", "--listen", rig.FreeAddr(t), "--tokens-file", tokensFile(t), "--schema", "other"))

	require.Equal(t, 1, p.Wait())
	require.Contains(t, p.Log(), "oncepost migrate --schema other")
	require.NotContains(t, p.Log(), "serving")
}

func TestAServerStartedInAnOutageIsAliveAndListensOnceItEnds(t *testing.T) {
	l := newLedger(t)
	proxy, address := l.Proxy(), rig.FreeAddr(t)
	proxy.Refuse(true)
	p := l.Start(rig.LedgerProgram, rig.Through(proxy), rig.Admin(), rig.Args("serve", "--listen", address, "--tokens-file", tokensFile(t)))
	p.AwaitLog("waiting to retry")

	alive, _ := p.Get("/healthz")
	ready, _ := p.Get("/readyz")
	require.Equal(t, [2]int{200, 503}, [2]int{alive, ready})
	_, err := new(net.Dialer).DialContext(t.Context(), "tcp", address)
	require.Error(t, err)

	proxy.Refuse(false)
	p.AwaitLog("serving")
	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", address)
	require.NoError(t, err)
	require.NoError(t, conn.Close())
}
