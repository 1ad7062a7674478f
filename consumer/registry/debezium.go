package registry

import (
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/consumer"
	"github.com/oncepost/oncepost/internal/debezium"
	"github.com/oncepost/oncepost/internal/fingerprint"
)

// Debezium is [consumer.Debezium] for a connector that writes Avro. Rows are decoded as by [Avro].
func Debezium[Row any](c *Client) func(*kgo.Record) (consumer.Change[Row], error) {
	return func(r *kgo.Record) (change consumer.Change[Row], err error) {
		d, header, err := c.readChange(r)
		if err != nil {
			return change, err
		}
		var rows struct{ Before, After *Row }
		if err := d.into(&rows); err != nil {
			return change, err
		}
		if err := header.CheckRows(rows.Before != nil, rows.After != nil); err != nil {
			return change, err
		}
		fingerprint.Offer(r.Context, r.Value, header.Fingerprint(d.rowFingerprint("before"), d.rowFingerprint("after")))
		return consumer.Change[Row]{
			Op: consumer.Op(header.Op), Before: rows.Before, After: rows.After, Source: consumer.ChangeSource(header.Source),
		}, nil
	}
}

// DebeziumID is [consumer.DebeziumID] for a connector that writes Avro.
func (c *Client) DebeziumID() consumer.Field {
	return consumer.Func(func(r *kgo.Record) (string, error) {
		_, header, err := c.readChange(r)
		if err != nil {
			return "", err
		}
		return header.ID(r)
	})
}

func (c *Client) readChange(r *kgo.Record) (*avroDocument, debezium.Header, error) {
	d, err := readAs[*avroDocument](c, r)
	if err != nil {
		return nil, debezium.Header{}, err
	}
	header, err := debezium.ReadHeader(d.into)
	return d, header, err
}

func (d *avroDocument) rowFingerprint(name string) []byte {
	if row, _ := d.at(name); row != nil {
		return row.fingerprint()
	}
	return nil
}
