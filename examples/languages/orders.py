"""Places an order once, however often it is asked to: python orders.py MESSAGE_ID ORDER_JSON"""

import json
import os
import sys

import psycopg
from psycopg.types.json import Json


def place_order(db, message_id, order):
    is_new, stored = db.execute(
        "select is_new, result from oncepost.claim('orders', %s, %s, key => %s)",
        [message_id, Json(order), order["id"]]).fetchone()
    if not is_new:
        return stored and json.loads(stored)

    result = {"order": order["id"], "accepted": order["total"] > 0}
    if result["accepted"]:
        db.execute("insert into orders (id, total) values (%s, %s)", [order["id"], order["total"]])
        db.execute("select oncepost.enqueue('orders', 'OrderPlaced', %s, %s)", [order["id"], Json(order)])
        db.execute("select oncepost.enqueue_effect('charge', %s)", [Json(order)])
    db.execute("select oncepost.set_result(%s, refused => %s)", [Json(result), not result["accepted"]])
    return result


def transact(db, work):
    sources = []
    watch = lambda notice: sources.append(notice.source_function)
    db.add_notice_handler(watch)
    try:
        with db.transaction():
            result = work(db)
    finally:
        db.remove_notice_handler(watch)
    if "SyncRepWaitForLSN" in sources:
        raise RuntimeError("the standby may lack this commit; try the same message ID again")
    return result


with psycopg.connect(os.environ["DATABASE_URL"], autocommit=True) as connection:
    try:
        print(json.dumps(transact(connection, lambda db: place_order(db, sys.argv[1], json.loads(sys.argv[2])))))
    except psycopg.Error as error:
        if error.sqlstate != "OP001":
            raise
        print("conflict")
