// Package debezium reads the parts of Debezium's change envelope that are the same
// in JSON and in Avro. Its IDs and fingerprints are stored formats.
package debezium

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// The operations on rows, as Debezium writes them.
const (
	Create   = "c"
	Update   = "u"
	Delete   = "d"
	Read     = "r"
	Truncate = "t"
)

// Header is all of an envelope but its rows.
type Header struct {
	Op     string
	Source Source
	// transaction is PostgreSQL's ID for it, or else 0.
	transaction int64
}

// Source converts to consumer.ChangeSource, which describes the fields.
type Source struct {
	Connector, Name         string
	Database, Schema, Table string
	Time                    time.Time
	LSN                     int64
}

const postgreSQL = "postgresql"

var errNotAChange = errors.New("the value is not Debezium's change envelope")

// ReadHeader takes a function that decodes the envelope into a struct, by its json or avro tags.
func ReadHeader(decode func(into any) error) (h Header, err error) {
	var envelope struct {
		Op     string `json:"op" avro:"op"`
		Source *struct {
			Connector string `json:"connector" avro:"connector,default="`
			Name      string `json:"name" avro:"name,default="`
			Database  string `json:"db" avro:"db,default="`
			Schema    string `json:"schema" avro:"schema,default="`
			Table     string `json:"table" avro:"table,default="`
			Millis    int64  `json:"ts_ms" avro:"ts_ms,default=0"`
		} `json:"source" avro:"source"`
	}
	if err := decode(&envelope); err != nil {
		return h, fmt.Errorf("%w: %w", errNotAChange, err)
	}
	if envelope.Op == "" || envelope.Source == nil {
		return h, fmt.Errorf(`%w: it lacks "op" or "source", as it does after the ExtractNewRecordState transform`, errNotAChange)
	}
	s := envelope.Source
	h = Header{Op: envelope.Op, Source: Source{Connector: s.Connector, Name: s.Name, Database: s.Database, Schema: s.Schema, Table: s.Table}}
	if s.Millis != 0 {
		h.Source.Time = time.UnixMilli(s.Millis).UTC()
	}
	if s.Connector != postgreSQL { // other connectors give these names other types
		return h, nil
	}
	var position struct {
		Source struct {
			LSN         int64 `json:"lsn" avro:"lsn,default=0"`
			Transaction int64 `json:"txId" avro:"txId,default=0"`
		} `json:"source" avro:"source"`
	}
	err = decode(&position)
	h.Source.LSN, h.transaction = position.Source.LSN, position.Source.Transaction
	return h, err
}

// CheckRows refuses an operation that is not on rows, or that lacks the row a handler would look at.
func (h Header) CheckRows(hasBefore, hasAfter bool) error {
	switch h.Op {
	case Create, Update, Read:
		if !hasAfter {
			return fmt.Errorf(`the change %q has no row in "after"`, h.Op)
		}
	case Delete:
		if !hasBefore {
			return errors.New(`the delete has no row in "before"; the table needs a primary key or a replica identity`)
		}
	case Truncate:
	default:
		return fmt.Errorf("the operation %.16q is not a create, update, delete, read or truncate", h.Op)
	}
	return nil
}

// Fingerprint takes the rows' own. It leaves out the time of sending, the connector's
// version and the rest of the source, which differ when a change is sent again.
func (h Header) Fingerprint(before, after []byte) []byte {
	return joined("debezium", h.Op, h.Source.Database, h.Source.Schema, h.Source.Table, string(before), string(after))
}

// ID names the change by its place in PostgreSQL's log.
func (h Header) ID(r *kgo.Record) (string, error) {
	s := h.Source
	switch {
	case s.Connector != postgreSQL:
		return "", fmt.Errorf("DebeziumID knows only PostgreSQL's log, and the connector is %.64q; use consumer.Offset", cmp.Or(s.Connector, "unnamed"))
	case h.Op == Read:
		// A snapshot's rows have no place in the log, and a later snapshot can show one position with other values.
		return fmt.Sprintf("snapshot:%s/%d@%d:%d", r.Topic, r.Partition, r.Offset, r.Timestamp.UnixMilli()), nil
	case s.LSN == 0:
		return "", errors.New(`the change has no "lsn" in its source`)
	case r.Key == nil && h.Op != Truncate:
		return "", errors.New("the change has no key, so it cannot be told from others at its LSN; give the table a primary key, or use consumer.Offset")
	}
	// One LSN serves all the rows of a COPY's page, the delete and the create of a changed key,
	// and all the tables of a TRUNCATE. A restored database uses LSNs again, but at a later time.
	rest := sha256.Sum256(joined(s.Name, s.Database, s.Schema, s.Table, h.Op, fmt.Sprint(h.transaction, s.Time.UnixMilli()), string(r.Key)))
	return fmt.Sprintf("%X/%X:%x", uint64(s.LSN)>>32, uint32(s.LSN), rest[:16]), nil
}

func joined(parts ...string) (out []byte) {
	for _, part := range parts {
		out = fmt.Appendf(out, "%d:%s", len(part), part)
	}
	return out
}
