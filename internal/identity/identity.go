// Package identity names an operation, and derives from that name the IDs of
// what the operation makes. The derivations are a stored format: changing one
// makes work that is done again look new.
package identity

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"errors"

	"github.com/google/uuid"

	"github.com/oncepost/oncepost/internal/safetext"
)

// Limits in bytes. Together they fit one B-tree entry.
const (
	MaxName = 255
	MaxID   = 1024
)

// MaxGroup is the most bytes in the name of a Kafka group, which has a B-tree entry of its own.
const MaxGroup = 2048

// DefaultTenant is the tenant of a service that has only one.
const DefaultTenant = "default"

// ErrMissing ends the error for a record that lacks a field, which a fallback can then fill.
var ErrMissing = errors.New("is missing")

// Identity names an operation. Each takes effect once.
type Identity struct {
	Consumer string
	Tenant   string
	// Source is empty except for a CloudEvent, whose ID is unique only within its source.
	Source    string
	MessageID string
}

// Check refuses an identity that cannot be stored.
func (id Identity) Check() error {
	err := errors.Join(
		safetext.Check("the consumer name", id.Consumer, MaxName),
		safetext.Check("the tenant", id.Tenant, MaxName),
		safetext.Check("the message ID", id.MessageID, MaxID))
	if err == nil && id.Source != "" {
		return safetext.Check("the source", id.Source, MaxID)
	}
	return err
}

// Kind is hashed into a derived ID, so that an operation's first event and first effect get different ones.
type Kind string

// What an operation can make.
const (
	Event  Kind = "event"
	Effect Kind = "effect"
)

// Derive returns the ID of the operation's nth thing of a kind, from 0, as a
// version 8 UUID. Lengths are hashed too, so that ("ab", "c") and ("a", "bc") differ.
func (id Identity) Derive(kind Kind, ordinal uint32) string {
	input := make([]byte, 0, 256)
	for _, part := range [...]string{string(kind), id.Consumer, id.Tenant, id.Source, id.MessageID} {
		input = append(binary.BigEndian.AppendUint64(input, uint64(len(part))), part...)
	}
	sum := sha256.Sum256(binary.BigEndian.AppendUint32(input, ordinal))
	sum[6] = sum[6]&0x0f | 0x80
	sum[8] = sum[8]&0x3f | 0x80
	return uuid.UUID(sum[:16]).String()
}

// Under returns the identity as it was under a renamed consumer's first name,
// which is the one to derive IDs from. An empty name changes nothing.
func (id Identity) Under(firstName string) Identity {
	id.Consumer = cmp.Or(firstName, id.Consumer)
	return id
}

// NameDigest stands for a consumer's first name in the metadata of its Kafka offsets.
type NameDigest [8]byte

// DigestOf takes the first name, so that a rename does not change the digest.
func DigestOf(firstName string) NameDigest {
	sum := sha256.Sum256([]byte(firstName))
	return NameDigest(sum[:8])
}
