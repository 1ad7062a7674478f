package outbox

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/oncepost/oncepost/internal/identity"
	"github.com/oncepost/oncepost/internal/safetext"
)

const (
	defaultMaxBytes = 1_000_000
	maxTopic        = 249
	// Each header costs Kafka up to this many bytes of lengths.
	headerOverhead = 10
)

// Event is something to publish to Kafka.
type Event struct {
	// ID is what consumers recognise a repeat by, up to 1,024 bytes. Leave it
	// empty: a handler's events get an ID derived from their message, and others
	// a random one.
	ID string
	// Type says what happened, such as "InvoiceRaised". It is required.
	Type string
	// Topic is required.
	Topic string
	// Key picks the partition, and events with one key keep their order. A nil
	// key has no order; an empty one is a key like any other.
	Key []byte
	// Value is sent as it is. A nil value is a tombstone; an empty one is not.
	Value []byte
	// ContentType describes Value. The default is "application/json".
	ContentType string
	// Headers are sent in order, repeats included. The relay writes ce_id,
	// ce_source, ce_specversion, ce_time, ce_type and content-type itself.
	Headers []Header
}

// Header is a Kafka header. A nil value stays distinct from an empty one.
type Header struct {
	Name  string
	Value []byte
}

var relayHeaders = []string{"ce_id", "ce_source", "ce_specversion", "ce_time", "ce_type", "content-type"}

// Check returns the [ErrInvalid] that enqueueing the events would, without a
// transaction. Use it at start on a topic that comes from configuration.
func (o *Outbox) Check(events ...Event) error {
	for _, event := range events {
		err := event.check()
		if size := event.size(); err == nil && size > o.maxBytes {
			err = fmt.Errorf("it is %d bytes long, over the limit of %d; raise MaxEventBytes if the topic takes more", size, o.maxBytes)
		}
		if err != nil {
			return fmt.Errorf("%w: %w", ErrInvalid, err)
		}
	}
	return nil
}

func (e Event) check() error {
	err := errors.Join(checkTopic(e.Topic), safetext.Check("the type", e.Type, identity.MaxName))
	if e.ID != "" {
		err = errors.Join(err, safetext.Check("the ID", e.ID, identity.MaxID))
	}
	if e.ContentType != "" {
		err = errors.Join(err, safetext.Check("the content type", e.ContentType, identity.MaxName))
	}
	for _, header := range e.Headers {
		if err != nil {
			break
		}
		err = safetext.Check("a header's name", header.Name, identity.MaxName)
		if slices.Contains(relayHeaders, strings.ToLower(header.Name)) {
			err = fmt.Errorf("the relay writes the header %q; set the event's field instead", header.Name)
		}
	}
	return err
}

func checkTopic(topic string) error {
	illegal := func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && r != '.' && r != '_' && r != '-'
	}
	if topic == "" || topic == "." || topic == ".." || len(topic) > maxTopic || strings.ContainsFunc(topic, illegal) {
		return fmt.Errorf("the topic %.260q is not a Kafka topic name: 1 to %d ASCII letters, digits, '.', '_' and '-'", topic, maxTopic)
	}
	return nil
}

func (e Event) size() int {
	size := len(e.ID) + len(e.Type) + len(e.ContentType) + len(e.Key) + len(e.Value)
	for _, header := range e.Headers {
		size += len(header.Name) + len(header.Value) + headerOverhead
	}
	return size
}
