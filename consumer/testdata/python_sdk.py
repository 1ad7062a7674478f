"""Writes python_sdk.jsonl: one event, in each form that the installed CloudEvents SDK gives it.

    pip install cloudevents==1.12.0 && python python_sdk.py >python_sdk.jsonl
    pip install cloudevents==1.13.0 && python python_sdk.py >>python_sdk.jsonl
"""

import json
from importlib.metadata import version

from cloudevents import conversion, kafka
from cloudevents.http import CloudEvent

PAYMENT = {"amount": 30}


def event(data, **more):
    attributes = {"id": "e-1", "source": "/shop", "type": "Paid", "time": "2026-01-01T00:00:00+00:00"}
    return CloudEvent({**attributes, "partitionkey": "acc-1", **more}, data)


def from_kafka(message):
    return {name: value.decode() for name, value in message.headers.items()}, message.value


typed = event(PAYMENT, datacontenttype="application/json")
for form, (headers, value) in {
    "structured": from_kafka(kafka.to_structured(event(PAYMENT))),
    "structured with a type": from_kafka(kafka.to_structured(typed)),
    "structured bytes": from_kafka(kafka.to_structured(event(json.dumps(PAYMENT).encode()))),
    "structured string": from_kafka(kafka.to_structured(event(PAYMENT), data_marshaller=json.dumps)),
    "binary": from_kafka(kafka.to_binary(typed)),
    "structured for HTTP": conversion.to_structured(typed),
    "binary for HTTP": conversion.to_binary(typed),
}.items():
    print(json.dumps({"form": f"{version('cloudevents')} {form}", "headers": headers, "value": value.decode()}))
