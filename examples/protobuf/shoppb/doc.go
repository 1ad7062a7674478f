// Package shoppb has the example's messages, generated from shop.proto.
package shoppb

import _ "embed"

//go:generate protoc --go_out=. --go_opt=paths=source_relative shop.proto

// Source is the file's text, for a schema registry.
//
//go:embed shop.proto
var Source string
