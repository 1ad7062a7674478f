// Package versions runs the product on the oldest Kafka that it supports, on the
// last of 3.x, and on one that it must refuse. Run it with `make test-versions`.
package versions
