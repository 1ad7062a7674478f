"""Runs the statements on standard input in autocommit mode, and prints the SQLSTATE of each, or "" if it succeeded."""

import base64
import json
import os
import sys

import psycopg
from psycopg.types.json import Json


def native(argument):
    match argument:
        case {"text": text}:
            return text
        case {"bytes": encoded}:
            return base64.b64decode(encoded)
        case {"json": text}:
            return Json(json.loads(text), dumps=lambda value: json.dumps(value, separators=(",", ":"), ensure_ascii=False))
        case {"list": elements}:
            return [native(element) for element in elements]


codes = []
with psycopg.connect(os.environ["DATABASE_URL"], autocommit=True, cursor_factory=psycopg.RawCursor) as db:
    for statement in json.load(sys.stdin.buffer):
        try:
            db.execute(statement["sql"], [native(argument) for argument in statement["arguments"]])
            codes.append("")
        except psycopg.Error as error:
            codes.append(error.sqlstate)
print(json.dumps(codes))
