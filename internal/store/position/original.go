package positionstore

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"hash"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/internal/fingerprint"
	"github.com/oncepost/oncepost/internal/identity"
	"github.com/oncepost/oncepost/internal/pg"
)

// Original is enough of a record, as it was before an operator edited it, to know it when it comes again.
type Original struct {
	RecordID  int64
	Topic     string
	Partition int32
	Offset    int64
	// MessageID is empty if it had no identity.
	Tenant, Source, MessageID string
	// OnlyThisOffset says that the same bytes in another place are another message.
	OnlyThisOffset               bool
	ContentDigest, HeadersDigest []byte
	// PayloadHash is nil if it was not decoded.
	PayloadHash []byte
}

// IsRepeatedBy reports whether q, from that partition, is the original again. With an identity,
// that is a record which would have been its duplicate. Without one, it is the same key, value and headers.
func (o *Original) IsRepeatedBy(from Key, q *Quarantined, topicsShareIDs bool) bool {
	sameContent := func() bool { return bytes.Equal(o.ContentDigest, q.Record.ContentDigest()) }
	sameHeaders := func() bool { return bytes.Equal(o.HeadersDigest, q.Record.HeadersDigest()) }
	sameTopic := o.Topic == from.Topic
	switch id := q.Identity; {
	case sameTopic && o.Partition == from.Partition && o.Offset == q.Record.Offset && sameContent() && sameHeaders():
		return true // whatever identity the consumer now finds in it
	case o.OnlyThisOffset, id != identity.Identity{Consumer: id.Consumer, Tenant: o.Tenant, Source: o.Source, MessageID: o.MessageID}:
		return false
	case o.MessageID == "":
		return sameTopic && sameContent() && sameHeaders()
	case !sameTopic && !topicsShareIDs:
		return false
	case o.PayloadHash == nil || q.PayloadHash == nil:
		return sameContent()
	}
	// The same bytes have another hash if a deploy has changed the fingerprint.
	return bytes.Equal(o.PayloadHash, q.PayloadHash) || sameContent() && sameHeaders()
}

// ContentDigest is a stored format. It covers the key and the value, and not how JSON is spelled.
func (r *Record) ContentDigest() []byte {
	digest := sha256.New()
	writePart(digest, r.Key)
	if canonical, err := fingerprint.JSON(r.Value); err == nil {
		writePart(digest, []byte("json"))
		writePart(digest, canonical)
	} else {
		writePart(digest, r.Value)
	}
	return digest.Sum(nil)
}

// tracingHeaders begin the names of the headers that tracers write anew each time that a message is sent.
var tracingHeaders = []string{
	"traceparent", "tracestate", "baggage", "ce_traceparent", "ce_tracestate", "x-b3-", "uber-trace-id", "x-datadog-", "x-amzn-trace-id", "sentry-trace",
}

// HeadersDigest is a stored format. It leaves out tracing, and the order of headers that have different names.
func (r *Record) HeadersDigest() []byte {
	headers := slices.DeleteFunc(slices.Clone(r.Headers), func(h RecordHeader) bool {
		name := strings.ToLower(h.Key)
		return name == "b3" || slices.ContainsFunc(tracingHeaders, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
	})
	slices.SortStableFunc(headers, func(a, b RecordHeader) int { return strings.Compare(a.Key, b.Key) })
	digest := sha256.New()
	for _, h := range headers {
		writePart(digest, []byte(h.Key))
		writePart(digest, h.Value)
	}
	return digest.Sum(nil)
}

// writePart keeps null apart from empty, and one part from the next.
func writePart(digest hash.Hash, part []byte) {
	var length uint64
	if part != nil {
		length = uint64(len(part)) + 1
	}
	digest.Write(binary.BigEndian.AppendUint64(nil, length))
	digest.Write(part)
}

// EditsVersion changes with each edit of a consumer's records, and whenever an original stops counting.
type EditsVersion struct {
	Originals int64
	// LastEdit is in microseconds since 1970.
	LastEdit int64
}

const (
	selectEditsVersion = `select count(*) filter (where stops_repeats), max(edited_at) from {schema}.quarantine_edit where consumer = $1`
	selectOriginals    = `
		select record_id, topic, partition, "offset", coalesce(tenant, ''), coalesce(source, ''), coalesce(message_id, ''),
			only_this_offset, content_digest, headers_digest, payload_hash
		from {schema}.quarantine_edit where consumer = $1 and stops_repeats`
	noteEditedIdentity = `
		update {schema}.quarantine_edit set tenant_after = $3, message_id_after = $4 where record_id = $1 and "offset" = $2`
)

// EditsVersion is cheaper to read than [Store.Originals].
func (s *Store) EditsVersion(ctx context.Context, tx pgx.Tx, consumer string) (version EditsVersion, err error) {
	var last *time.Time
	if err = tx.QueryRow(ctx, s.schema.SQL(selectEditsVersion), consumer).Scan(&version.Originals, &last); last != nil {
		version.LastEdit = last.UnixMicro()
	}
	return version, err
}

// Originals returns those whose repeats the consumer must take for duplicates. A change to them updates all its positions.
func (s *Store) Originals(ctx context.Context, db pg.Querier, consumer string) ([]Original, error) {
	rows, _ := db.Query(ctx, s.schema.SQL(selectOriginals), consumer)
	return pgx.CollectRows(rows, pgx.RowToStructByPos[Original])
}

// QueueEditedIdentity notes the identity that an edited record turned out to have, by which its edits can be found and erased.
func (s *Store) QueueEditedIdentity(batch *pgx.Batch, o *Original, id identity.Identity) {
	batch.Queue(s.schema.SQL(noteEditedIdentity), o.RecordID, o.Offset, id.Tenant, id.MessageID)
}
