// Command kafkalibs prints the directory of Kafka's jars, for the container image.
package main

import (
	"context"
	"fmt"
	"log"
	"log/slog"

	"github.com/oncepost/oncepost/internal/harness/servers"
)

func main() {
	dir, err := servers.KafkaLibDir(context.Background(), slog.Default())
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(dir)
}
