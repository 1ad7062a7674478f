// Package load makes the benchmark's commands and events, and checks what a
// contender made of them.
package load

import (
	"context"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"math/rand/v2"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/test/bench/lab"
)

// The shape of the work, unless a scenario says otherwise.
const (
	Accounts   = 10_000
	Partitions = 8
)

// Account is the ID of the nth account.
func Account(n int) string { return fmt.Sprintf("acc-%05d", n) }

// Mix describes a backlog of ledger commands.
type Mix struct {
	Records    int
	Accounts   int
	Partitions int32
	// Scattered keys each command by its ID, so that every partition changes every account.
	Scattered bool
	// These are shares of the records.
	Duplicates, Refusals, Broken float64
}

// Clean is n distinct commands that all apply.
func Clean(n int) Mix { return Mix{Records: n, Accounts: Accounts, Partitions: Partitions} }

type messageID [16]byte

type command struct {
	id      messageID
	account int
	delta   int64
}

// No account ever has this much.
const overdraft = -1 << 50

// Commands is a topic of commands, and what must come of them.
type Commands struct {
	Mix
	Topic *lab.Topic
	// Applied, Refused and Undecodable count the outcomes to expect.
	Applied, Refused, Undecodable int

	commands []command
	index    map[messageID]int
}

// NewCommands creates the topic, and leaves it to the caller to send each [Commands.Next].
func NewCommands(ctx context.Context, l *lab.Lab, mix Mix) (*Commands, error) {
	topic, err := l.Topic(ctx, mix.Partitions)
	return &Commands{Mix: mix, Topic: topic, index: make(map[messageID]int, mix.Records)}, err
}

// Backlog creates a topic and fills it.
func Backlog(ctx context.Context, l *lab.Lab, mix Mix) (*Commands, error) {
	c, err := NewCommands(ctx, l, mix)
	if err != nil {
		return nil, err
	}
	sent := kgo.AbortingFirstErrPromise(c.Topic.Kafka.Client)
	for n := range mix.Records {
		next := c.mixed
		// Clean ends: a duplicate needs a first, and the last change of balance must mark the end of the work.
		if n < 100 || n >= mix.Records-200 {
			next = c.Next
		}
		c.Topic.Kafka.Produce(ctx, next(), sent.Promise())
	}
	return c, sent.Err()
}

func (c *Commands) mixed() *kgo.Record {
	switch draw := rand.Float64(); {
	case draw < c.Duplicates:
		return c.record(c.commands[rand.IntN(len(c.commands))])
	case draw < c.Duplicates+c.Refusals:
		c.Refused++
		return c.add(overdraft)
	case draw < c.Duplicates+c.Refusals+c.Broken:
		c.Undecodable++
		record := c.record(command{account: rand.IntN(c.Accounts), delta: 1})
		record.Value = record.Value[:len(record.Value)/2]
		return record
	}
	return c.Next()
}

// Events is how many events the commands must cause.
func (c *Commands) Events() int { return len(c.commands) }

// Next returns a new command that will apply.
func (c *Commands) Next() *kgo.Record {
	c.Applied++
	return c.add(randomCredit())
}

func randomCredit() int64 { return 1 + rand.Int64N(1000) }

func (m Mix) randomCommand(delta int64) command {
	made := command{account: rand.IntN(m.Accounts), delta: delta}
	binary.BigEndian.PutUint64(made.id[:], rand.Uint64())
	binary.BigEndian.PutUint64(made.id[8:], rand.Uint64())
	return made
}

func (c *Commands) add(delta int64) *kgo.Record {
	added := c.randomCommand(delta)
	c.index[added.id] = len(c.commands)
	c.commands = append(c.commands, added)
	return c.record(added)
}

func (c *Commands) record(of command) *kgo.Record {
	id, account := hex.EncodeToString(of.id[:]), Account(of.account)
	key := account
	if c.Scattered {
		key = id
	}
	return &kgo.Record{Topic: c.Topic.Name, Key: []byte(key), Value: fmt.Appendf(nil,
		`{"message_id":"%s","account_id":"%s","delta":%d,"note":"a field that the ledger ignores, to make 200 bytes; reference %016x%016x%08x"}`,
		id, account, of.delta, rand.Uint64(), rand.Uint64(), rand.Uint32())}
}

// Find returns the place among the commands of the one with this message ID.
func (c *Commands) Find(id string) (int, error) {
	decoded, err := hex.DecodeString(id)
	if err == nil && len(decoded) == len(messageID{}) {
		if n, ok := c.index[messageID(decoded)]; ok {
			return n, nil
		}
	}
	return 0, fmt.Errorf("no command had the message ID %q", id)
}
