package registry

import (
	"context"
	"encoding/base64"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/bufbuild/protocompile"
	"github.com/bufbuild/protocompile/parser"
	"github.com/bufbuild/protocompile/reporter"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"
)

type protobufSchema struct {
	file protoreflect.FileDescriptor
	// hidesEntries says that the types of its maps' entries are not written in it, so that message indexes skip them.
	hidesEntries bool
}

// rootFile names the schema itself, which has no name in the registry.
const rootFile = "(schema).proto"

func parseProtobuf(ctx context.Context, text *schemaText) (*protobufSchema, error) {
	files := map[string]string{rootFile: text.Schema.Schema}
	for _, imported := range text.imports {
		files[imported.Name] = imported.text
	}
	find := func(path string) (protocompile.SearchResult, error) {
		if source, is := files[path]; is {
			return protobufSource(path, source)
		}
		// Confluent's registry has google/type and its own files built in, and lists no references to them.
		linked, err := protoregistry.GlobalFiles.FindFileByPath(path)
		if err != nil {
			err = fmt.Errorf("%s is neither one of its references nor in this program; import the Go package that is generated from that file", path)
		}
		return protocompile.SearchResult{Desc: linked}, err
	}
	compiler := protocompile.Compiler{Resolver: protocompile.WithStandardImports(protocompile.ResolverFunc(find))}
	compiled, err := compiler.Compile(ctx, rootFile)
	if err != nil {
		return nil, err
	}
	_, err = base64.StdEncoding.DecodeString(text.Schema.Schema)
	return &protobufSchema{file: compiled[0], hidesEntries: err != nil && !entryOption.MatchString(text.Schema.Schema)}, nil
}

// protobufSource takes a .proto file, or its descriptor in base64, as some of Confluent's clients register it.
func protobufSource(path, source string) (protocompile.SearchResult, error) {
	if encoded, err := base64.StdEncoding.DecodeString(source); err == nil {
		file := new(descriptorpb.FileDescriptorProto)
		err = proto.Unmarshal(encoded, file)
		file.Name = &path
		return protocompile.SearchResult{Proto: file}, err
	}
	if !entryOption.MatchString(source) {
		return protocompile.SearchResult{Source: strings.NewReader(source)}, nil
	}
	errs := reporter.NewHandler(nil)
	tree, err := parser.Parse(path, strings.NewReader(source), errs)
	if err != nil {
		return protocompile.SearchResult{}, err
	}
	parsed, err := parser.ResultFromAST(tree, false, errs)
	if err != nil {
		return protocompile.SearchResult{}, err
	}
	markEntries(parsed.FileDescriptorProto().GetMessageType())
	return protocompile.SearchResult{Proto: parsed.FileDescriptorProto()}, nil
}

// A registry that prints a descriptor as text may write a map as a message with this option, which a compiler refuses.
var entryOption = regexp.MustCompile(`\boption\s+map_entry\s*=\s*true\b`)

func markEntries(messages []*descriptorpb.DescriptorProto) {
	for _, message := range messages {
		if slices.ContainsFunc(message.GetOptions().GetUninterpretedOption(), func(option *descriptorpb.UninterpretedOption) bool {
			return option.GetName()[0].GetNamePart() == "map_entry" && option.GetIdentifierValue() == "true"
		}) {
			message.Options = &descriptorpb.MessageOptions{MapEntry: proto.Bool(true)}
		}
		markEntries(message.GetNestedType())
	}
}

// noExtensions keeps a fingerprint from depending on what the program links.
var noExtensions = new(protoregistry.Types)

func (s *protobufSchema) read(f frame) (document, error) {
	indexes, encoded, err := f.messageIndexes()
	if err != nil {
		return nil, err
	}
	descriptor := s.messageAt(indexes)
	if descriptor == nil {
		return nil, fmt.Errorf("the schema has no message at the indexes %v", indexes)
	}
	if _, err := countProtobuf(descriptor, encoded, 0, 1); err != nil {
		return nil, err
	}
	message := dynamicpb.NewMessage(descriptor)
	if err := (proto.UnmarshalOptions{Resolver: noExtensions}).Unmarshal(encoded, message); err != nil {
		return nil, err
	}
	return &protobufDocument{message, encoded}, nil
}

// declared returns the message types that indexes count.
func (s *protobufSchema) declared(messages protoreflect.MessageDescriptors) (list []protoreflect.MessageDescriptor) {
	for i := range messages.Len() {
		if !s.hidesEntries || !messages.Get(i).IsMapEntry() {
			list = append(list, messages.Get(i))
		}
	}
	return list
}

func (s *protobufSchema) messageAt(indexes []int) (found protoreflect.MessageDescriptor) {
	messages := s.file.Messages()
	for _, i := range indexes {
		list := s.declared(messages)
		if i < 0 || i >= len(list) {
			return nil
		}
		found, messages = list[i], list[i].Messages()
	}
	return found
}

// findMessage returns the message type of that name and its indexes, or nil.
func (s *protobufSchema) findMessage(messages protoreflect.MessageDescriptors, name protoreflect.FullName) (protoreflect.MessageDescriptor, []int) {
	for i, message := range s.declared(messages) {
		if message.FullName() == name {
			return message, []int{i}
		}
		if found, inner := s.findMessage(message.Messages(), name); found != nil {
			return found, append([]int{i}, inner...)
		}
	}
	return nil, nil
}

// countProtobuf adds a message's values to count, and fails at the limits. Malformed bytes are left for the library to report.
func countProtobuf(descriptor protoreflect.MessageDescriptor, encoded []byte, count, depth int) (_ int, err error) {
	if depth > maxDepth {
		return 0, errTooDeep
	}
	for len(encoded) > 0 && err == nil {
		number, wire, size := protowire.ConsumeField(encoded)
		if size < 0 {
			break
		}
		_, _, tagSize := protowire.ConsumeTag(encoded)
		field, body := descriptor.Fields().ByNumber(number), encoded[tagSize:size]
		encoded = encoded[size:]
		switch wire {
		case protowire.BytesType:
			body, _ = protowire.ConsumeBytes(body)
		case protowire.StartGroupType:
			body, _ = protowire.ConsumeGroup(number, body)
		default:
			body = nil
		}
		count++
		if field != nil && field.Message() != nil {
			count, err = countProtobuf(field.Message(), body, count, depth+1)
		} else if field != nil && field.IsList() {
			count += countPacked(field.Kind(), body)
		}
		if count > maxValues {
			return 0, errTooManyValues
		}
	}
	return count, err
}

func countPacked(kind protoreflect.Kind, body []byte) (count int) {
	switch kind {
	case protoreflect.StringKind, protoreflect.BytesKind:
		return 0
	case protoreflect.FloatKind, protoreflect.Fixed32Kind, protoreflect.Sfixed32Kind:
		return len(body) / 4
	case protoreflect.DoubleKind, protoreflect.Fixed64Kind, protoreflect.Sfixed64Kind:
		return len(body) / 8
	}
	for _, b := range body {
		if b < 0x80 { // a varint's last byte
			count++
		}
	}
	return count
}
