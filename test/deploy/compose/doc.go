// Package compose builds the image and runs deploy/compose.yaml. Run it with `make test-compose`.
package compose
