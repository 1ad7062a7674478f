// Package registrytest runs a schema registry in memory, for tests. It is
// franz-go's srfake, which keeps schemas and does not judge their compatibility.
package registrytest

import (
	"testing"

	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/oncepost/oncepost/consumer/registry"
)

// Registry is a running registry. Its Intercept method can make it fail.
type Registry struct {
	*srfake.Registry
	// Client is connected to it.
	Client *registry.Client
}

// New starts an empty registry on loopback, which ends with the test.
func New(t testing.TB) *Registry {
	t.Helper()
	fake := srfake.New()
	t.Cleanup(fake.Close)
	client, err := registry.New(registry.Config{URL: fake.URL()})
	if err != nil {
		t.Fatalf("registrytest: %v", err)
	}
	return &Registry{Registry: fake, Client: client}
}
