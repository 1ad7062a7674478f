#!/usr/bin/env bash
# Gives each role its Kafka ACLs. The arguments go to kafka-acls.sh, and repeating it is harmless:
#
#   acls.sh --bootstrap-server kafka:9093 --command-config admin.properties
#
# The migrator, the API server and a service that only enqueues never connect to Kafka.
set -euo pipefail
[ $# -gt 0 ] || { echo "usage: $0 --bootstrap-server HOST:PORT [--command-config FILE]" >&2 && exit 2; }

: "${KAFKA_ACLS:=kafka-acls.sh}"
# Topics are comma-separated.
: "${INPUT_TOPICS:=ledger.commands}" "${OUTPUT_TOPICS:=ledger.events}" "${GROUP:=ledger}"
: "${WORKER:=User:oncepost_worker}" "${RELAY:=User:oncepost_relay}"
: "${OPERATOR:=User:oncepost_operator}" "${CONSOLE:=User:oncepost_console}" "${READER:=User:oncepost_reader}"
# Who may republish, and so could write any event. By default the operator and the console may.
: "${REPUBLISHER:=}"
# For relay --transactional, set this to: select id from oncepost.installation
: "${INSTALLATION_ID:=}"

lookers=("$OPERATOR" --allow-principal "$CONSOLE" --allow-principal "$READER")
republishers=("$OPERATOR" --allow-principal "$CONSOLE")
[ -z "$REPUBLISHER" ] || republishers=("$REPUBLISHER")

connection=("$@") inputs=() outputs=()
for topic in ${INPUT_TOPICS//,/ }; do inputs+=(--topic "$topic"); done
for topic in ${OUTPUT_TOPICS//,/ }; do outputs+=(--topic "$topic"); done

allow() { "$KAFKA_ACLS" "${connection[@]}" --add --allow-principal "$@"; }

# Read and Write each imply Describe.
allow "$WORKER" --operation Read "${inputs[@]}" --group "$GROUP"
# Before a rewind the worker checks that the topic is not compacted.
allow "$WORKER" --operation DescribeConfigs "${inputs[@]}"

# The relay keeps its heartbeat, and the marker of each transaction, in an offset of a topic that it wrote to.
id=oncepost-relay-$INSTALLATION_ID
allow "$RELAY" --operation Write --operation Read "${outputs[@]}"
allow "$RELAY" --operation Read --resource-pattern-type prefixed --group "$id"
if [ -n "$INSTALLATION_ID" ]; then
	# It adds a number to the name while a sick partition or a silent broker blocks the usual one.
	allow "$RELAY" --operation Write --resource-pattern-type prefixed --transactional-id "$id"
fi

# On a clone of the database, each looks for the other's heartbeats too.
allow "$WORKER" --operation Describe "${outputs[@]}"
allow "$WORKER" --operation Describe --resource-pattern-type prefixed --group "$id"
allow "$RELAY" --operation Describe "${inputs[@]}" --group "$GROUP"

# oncepost outbox verify reads the delivered events, and oncepost outbox republish writes them again.
allow "${lookers[@]}" --operation Read "${outputs[@]}"
allow "${republishers[@]}" --operation Read --operation Write --operation DescribeConfigs "${outputs[@]}"
# oncepost consumer remove deletes the group. Kafka refuses that while it has members.
allow "$OPERATOR" --allow-principal "$CONSOLE" --operation Delete --group "$GROUP"
# Other repairs are made in PostgreSQL, and only look at Kafka.
allow "${lookers[@]}" --operation Describe --operation DescribeConfigs "${inputs[@]}" "${outputs[@]}"
allow "${lookers[@]}" --operation Describe --group "$GROUP"
