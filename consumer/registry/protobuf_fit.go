package registry

import (
	"fmt"
	"math"
	"slices"

	"google.golang.org/protobuf/reflect/protoreflect"
)

// otherFields says what becomes of a message's fields that the target type lacks.
type otherFields bool

const skipOthers, refuseOthers otherFields = false, true

// checkFits fails unless the message's bytes have the same values when they are read as the target type.
func checkFits(message protoreflect.Message, target protoreflect.MessageDescriptor, others otherFields) error {
	for from, value := range message.Range {
		to := target.Fields().ByNumber(from.Number())
		if to == nil && others == refuseOthers {
			return fmt.Errorf("%s has no field number %d, for %q", target.FullName(), from.Number(), from.Name())
		}
		if to == nil {
			continue
		}
		if err := checkFieldFits(from, to, value, others); err != nil {
			return fmt.Errorf("field %q: %w", from.Name(), err)
		}
	}
	return nil
}

func checkFieldFits(from, to protoreflect.FieldDescriptor, value protoreflect.Value, others otherFields) error {
	switch {
	case from.IsMap() != to.IsMap() || from.IsList() && !to.IsList():
		return fmt.Errorf("it and %s differ in being repeated or a map", to.FullName())
	case from.IsList():
		for i := range value.List().Len() {
			if err := checkValueFits(from, to, value.List().Get(i), others); err != nil {
				return err
			}
		}
	case from.IsMap():
		for key, item := range value.Map().Range {
			if err := checkValueFits(from.MapKey(), to.MapKey(), key.Value(), others); err != nil {
				return err
			}
			if err := checkValueFits(from.MapValue(), to.MapValue(), item, others); err != nil {
				return err
			}
		}
	default:
		return checkValueFits(from, to, value, others)
	}
	return nil
}

// sameEncoding lists the kinds that write one value with the same bytes.
var sameEncoding = [][]protoreflect.Kind{
	{protoreflect.Int32Kind, protoreflect.Int64Kind, protoreflect.Uint32Kind, protoreflect.Uint64Kind, protoreflect.EnumKind},
	{protoreflect.Sint32Kind, protoreflect.Sint64Kind},
	{protoreflect.Fixed32Kind, protoreflect.Sfixed32Kind},
	{protoreflect.Fixed64Kind, protoreflect.Sfixed64Kind},
	{protoreflect.StringKind, protoreflect.BytesKind},
}

func checkValueFits(from, to protoreflect.FieldDescriptor, value protoreflect.Value, others otherFields) error {
	if from.Kind() == to.Kind() {
		if from.Message() != nil {
			return checkFits(value.Message(), to.Message(), others)
		}
		return nil
	}
	alike := func(kinds []protoreflect.Kind) bool {
		return slices.Contains(kinds, from.Kind()) && slices.Contains(kinds, to.Kind())
	}
	if !slices.ContainsFunc(sameEncoding, alike) || !inRange(value, to.Kind()) {
		return fmt.Errorf("its %s does not fit the %s of %s", from.Kind(), to.Kind(), to.FullName())
	}
	return nil
}

// inRange is true for anything but an integer that the kind cannot hold.
func inRange(value protoreflect.Value, kind protoreflect.Kind) bool {
	var least int64
	var most uint64
	switch kind {
	case protoreflect.Int32Kind, protoreflect.Sint32Kind, protoreflect.Sfixed32Kind, protoreflect.EnumKind:
		least, most = math.MinInt32, math.MaxInt32
	case protoreflect.Int64Kind, protoreflect.Sint64Kind, protoreflect.Sfixed64Kind:
		least, most = math.MinInt64, math.MaxInt64
	case protoreflect.Uint32Kind, protoreflect.Fixed32Kind:
		most = math.MaxUint32
	default:
		most = math.MaxUint64
	}
	var n int64
	switch v := value.Interface().(type) {
	case uint32, uint64:
		return value.Uint() <= most
	case int32, int64:
		n = value.Int()
	case protoreflect.EnumNumber:
		n = int64(v)
	}
	return n >= least && (n < 0 || uint64(n) <= most)
}
