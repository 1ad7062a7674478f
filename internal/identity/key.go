package identity

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"hash/fnv"
)

// KeyHash stands for a key in receipts and delivery records. It is a stored format: the first 96 bits
// of the key's SHA-256. Among a billion keys, another has a given key's hash with a chance of 1 in 10^20.
type KeyHash [12]byte

// HashKey returns zero for an empty key, which has no story.
func HashKey(key []byte) KeyHash {
	if len(key) == 0 {
		return KeyHash{}
	}
	sum := sha256.Sum256(key)
	return KeyHash(sum[:len(KeyHash{})])
}

// Tag is the part that is searched. Many keys share one, so a match counts only with [KeyHash.Check].
func (h KeyHash) Tag() int32 { return int32(binary.BigEndian.Uint32(h[:4])) }

// Check is the rest.
func (h *KeyHash) Check() []byte { return h[4:] }

func (h KeyHash) String() string { return hex.EncodeToString(h[:]) }

// EventTag is what an event's ID is searched by. It is a stored format, and a match is compared with the ID itself.
func EventTag(id string) int32 {
	hash := fnv.New32a()
	_, _ = hash.Write([]byte(id)) // it cannot fail
	return int32(hash.Sum32())
}
