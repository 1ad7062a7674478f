package registrytest_test

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/oncepost/oncepost/consumer/registry"
	"github.com/oncepost/oncepost/consumer/registry/registrytest"
	"github.com/oncepost/oncepost/internal/harness/exampleenv"
)

func ExampleNew() {
	env := exampleenv.NewUnmigrated()
	defer env.Close()

	// Under the ID that it has in production, a schema reads a record that was copied from there.
	fake := registrytest.New(env.T())
	fake.SeedSchema("orders-value", 1, 7, sr.Schema{Schema: `{"type": "record", "name": "Order", "fields": [{"name": "total", "type": "long"}]}`})

	type Order struct{ Total int64 }
	fmt.Println(registry.Avro[Order](fake.Client)(&kgo.Record{Value: []byte{0, 0, 0, 0, 7, 60}}))
	// Output: {30} <nil>
}
