package registry

import (
	"encoding/binary"
	"errors"

	"github.com/twmb/avro/atype"
)

var errCutShort = errors.New("it is cut short, or has a length that is not valid")

// checkAvroSize steps over a value and counts its parts. The library bounds each array by
// the bytes that are left, but nested arrays can each claim them all, and null takes no bytes.
func checkAvroSize(t *avroType, data []byte) error {
	s := avroSizer{rest: data}
	s.skip(t, 0)
	return s.err
}

type avroSizer struct {
	rest   []byte
	values int
	err    error
}

func (s *avroSizer) skip(t *avroType, depth int) {
	if t.kind == atype.Union {
		i := s.long()
		if i < 0 || i >= int64(len(t.branches)) {
			s.fail(errors.New("it names a branch that its union lacks"))
			return
		}
		t = t.branches[i]
	}
	if s.values++; s.values > maxValues {
		s.fail(errTooManyValues)
	} else if depth > maxDepth {
		s.fail(errTooDeep)
	}
	switch t.kind {
	case atype.Int, atype.Long, atype.Enum:
		s.long()
	case atype.Boolean:
		s.bytes(1)
	case atype.Float:
		s.bytes(4)
	case atype.Double:
		s.bytes(8)
	case atype.Fixed:
		s.bytes(int64(t.size))
	case atype.String, atype.Bytes:
		s.bytes(s.long())
	case atype.Record:
		for i := 0; i < len(t.fields) && s.err == nil; i++ {
			s.skip(t.fields[i].typ, depth+1)
		}
	case atype.Array, atype.Map:
		s.skipBlocks(t, depth)
	}
}

func (s *avroSizer) skipBlocks(t *avroType, depth int) {
	for count := s.long(); count != 0 && s.err == nil; count = s.long() {
		if count < 0 { // the block's size in bytes follows
			count = -count
			s.long()
		}
		for ; count > 0 && s.err == nil; count-- {
			if t.kind == atype.Map {
				s.bytes(s.long())
			}
			s.skip(t.items, depth+1)
		}
	}
}

func (s *avroSizer) long() int64 {
	value, size := binary.Varint(s.rest)
	if size <= 0 {
		s.fail(errCutShort)
		return 0
	}
	s.rest = s.rest[size:]
	return value
}

func (s *avroSizer) bytes(size int64) {
	if size < 0 || size > int64(len(s.rest)) {
		s.fail(errCutShort)
		return
	}
	s.rest = s.rest[size:]
}

func (s *avroSizer) fail(err error) {
	if s.err == nil {
		s.err = err
	}
}
