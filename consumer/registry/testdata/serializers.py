"""Writes and reads values with Confluent's own serializers.

usage: serializers.py write|read REGISTRY_URL DESCRIPTOR

DESCRIPTOR is that of shop.proto, in base64. "write" prints records as JSON.
"read" takes such records on standard input, and prints what they hold.
"""

import base64
import datetime
import decimal
import json
import sys

from confluent_kafka.schema_registry import SchemaRegistryClient, header_schema_id_serializer, topic_subject_name_strategy
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONDeserializer, JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer, ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pool, json_format, message_factory, timestamp_pb2

mode, url, descriptor = sys.argv[1:]
client = SchemaRegistryClient({"url": url})
descriptor_pool.Default().AddSerializedFile(base64.b64decode(descriptor))
Invoice, Order, Line = (
    message_factory.GetMessageClass(descriptor_pool.Default().FindMessageTypeByName("shop." + name))
    for name in ("Invoice", "Order", "Order.Line")
)
by_topic = {"subject.name.strategy": topic_subject_name_strategy}

AVRO = json.dumps({"type": "record", "namespace": "shop", "name": "Order", "fields": [
    {"name": "id", "type": "string"},
    {"name": "total", "type": "long"},
    {"name": "price", "type": {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}},
    {"name": "placed_at", "type": {"type": "long", "logicalType": "timestamp-micros"}},
    {"name": "note", "type": ["null", "string"], "default": None},
]})
JSON = json.dumps({"title": "Order", "type": "object", "required": ["id"],
                   "properties": {"id": {"type": "string"}, "total": {"type": "integer"}}})
NOON = datetime.datetime(2026, 3, 1, 12, tzinfo=datetime.timezone.utc)


def write():
    order = Order(id="o-1", total=30, labels={"gift": "yes"}, lines=[Line(item="book", count=2)],
                  placed_at=timestamp_pb2.Timestamp(seconds=int(NOON.timestamp())))
    places = {"": by_topic}
    if "/apis/ccompat/" not in url:  # Apicurio 2 has no GUIDs
        places["-header"] = by_topic | {"schema.id.serializer": header_schema_id_serializer, "auto.register.schemas": False}
    for suffix, conf in places.items():
        client.clear_caches()  # the fake registry gives a GUID only to a look-up
        for name, serialize, value in [
            ("avro", AvroSerializer(client, AVRO, conf=conf),
             {"id": "o-1", "total": 30, "price": decimal.Decimal("12.50"), "placed_at": NOON, "note": "für dich"}),
            ("json", JSONSerializer(JSON, client, conf=conf), {"id": "o-1", "total": 30}),
            ("protobuf-first", ProtobufSerializer(Invoice, client, conf), Invoice(order_id="o-1", total=30)),
            ("protobuf-second", ProtobufSerializer(Order, client, conf), order),
            ("protobuf-nested", ProtobufSerializer(Line, client, conf), order.lines[0]),
        ]:
            context = SerializationContext("theirs-" + name, MessageField.VALUE, [])
            record = {"Name": name + suffix, "Value": base64.b64encode(serialize(value, context)).decode()}
            for key, header in context.headers:
                record |= {"HeaderName": key, "Header": base64.b64encode(header).decode()}
            yield record


def read():
    deserializers = {"avro": AvroDeserializer(client, conf=by_topic), "json": JSONDeserializer(None, schema_registry_client=client, conf=by_topic),
                     "protobuf": ProtobufDeserializer(Order, by_topic, client)}
    for record in json.load(sys.stdin):
        context = SerializationContext("ours-" + record["Name"], MessageField.VALUE, [])
        value = deserializers[record["Name"]](base64.b64decode(record["Value"]), context)
        yield value if isinstance(value, dict) else json_format.MessageToDict(value)


json.dump(list(write() if mode == "write" else read()), sys.stdout, default=str)
