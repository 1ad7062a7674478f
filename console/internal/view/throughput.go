package view

import (
	"context"

	"github.com/oncepost/oncepost/internal/admin"
)

// Throughput is what passed in the last minutes.
func (v View) Throughput(ctx context.Context) (admin.Throughput, error) {
	return read(ctx, v, func(ctx context.Context, a *admin.Admin) (admin.Throughput, error) { return a.Throughput(ctx) })
}
