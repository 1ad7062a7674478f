# The ledger on one machine, for trying it out: docker compose up --build --wait
# Its passwords and token are public, so its ports are bound to loopback.
name: oncepost

x-service: &service
  image: ${ONCEPOST_IMAGE:-oncepost:local}
  pull_policy: never
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  # Longer than --grace-period, which is 25s.
  stop_grace_period: 30s
  depends_on:
    grants: {condition: service_completed_successfully}
    topics: {condition: service_completed_successfully}

x-environment: &environment
  KAFKA_BROKERS: kafka:19092
  ONCEPOST_ADMIN_LISTEN: 0.0.0.0:9464
  PGHOST: postgres
  PGPASSWORD: local-only

x-postgres-image: &postgres-image ${POSTGRES_IMAGE:-postgres:18}
x-kafka-image: &kafka-image ${KAFKA_IMAGE:-apache/kafka:4.4.0}

services:
  postgres:
    image: *postgres-image
    command: [postgres]
    environment: {POSTGRES_USER: postgres, POSTGRES_PASSWORD: local-only, POSTGRES_DB: ledger}
    ports: ["127.0.0.1:${POSTGRES_PORT:-5432}:5432"]
    volumes: ["postgres:/var/lib/postgresql"]
    healthcheck:
      # Over TCP, which is closed while the image sets itself up.
      test: [CMD, pg_isready, --host, 127.0.0.1]
      interval: 2s
      retries: 60

  kafka:
    image: *kafka-image
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@127.0.0.1:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_LISTENERS: INSIDE://:19092,HOST://:9092,CONTROLLER://127.0.0.1:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,HOST://127.0.0.1:${KAFKA_PORT:-9092}
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_OFFSETS_TOPIC_NUM_PARTITIONS: 1
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_NUM_PARTITIONS: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    ports: ["127.0.0.1:${KAFKA_PORT:-9092}:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: [CMD, bash, -c, ": </dev/tcp/127.0.0.1/19092"]
      interval: 2s
      retries: 60

  topics:
    image: *kafka-image
    entrypoint: [bash, -ec]
    command:
      - |
        for topic in ledger.commands ledger.events; do
          /opt/kafka/bin/kafka-topics.sh --bootstrap-server kafka:19092 --create --if-not-exists --topic $$topic --partitions 6
        done
    depends_on:
      kafka: {condition: service_healthy}

  roles:
    image: *postgres-image
    entrypoint: [psql, --username=postgres, --dbname=ledger, --file=/sql/roles.sql]
    command:
      - --command
      - |
        alter role oncepost_migrator password 'local-only';
        alter role oncepost_worker password 'local-only';
        alter role oncepost_api password 'local-only';
        alter role oncepost_relay password 'local-only';
        alter role oncepost_operator password 'local-only';
        alter role oncepost_console password 'local-only';
    environment: *environment
    volumes: ["./sql:/sql:ro"]
    depends_on:
      postgres: {condition: service_healthy}

  migrate:
    <<: *service
    build:
      context: ..
      dockerfile: deploy/Dockerfile
      args: [GO_IMAGE, BASE_IMAGE, VERSION]
    entrypoint: [ledger, migrate]
    environment:
      <<: *environment
      DATABASE_URL: postgres://oncepost_migrator@postgres/ledger
    restart: "no"
    depends_on:
      roles: {condition: service_completed_successfully}

  grants:
    image: *postgres-image
    entrypoint: [psql, --username=oncepost_migrator, --dbname=ledger, --file=/sql/grants.sql, --file=/sql/ledger.sql]
    environment: *environment
    volumes: ["./sql:/sql:ro"]
    depends_on:
      migrate: {condition: service_completed_successfully}

  worker:
    <<: *service
    entrypoint: [ledger, worker]
    environment:
      <<: *environment
      DATABASE_URL: postgres://oncepost_worker@postgres/ledger
    deploy: {replicas: 2}

  relay:
    <<: *service
    command: [relay]
    environment:
      <<: *environment
      DATABASE_URL: postgres://oncepost_relay@postgres/ledger
    deploy: {replicas: 2}

  api:
    <<: *service
    entrypoint: [ledger, serve, --listen=0.0.0.0:8080, --tokens-file=/tokens.json]
    environment:
      <<: *environment
      DATABASE_URL: postgres://oncepost_api@postgres/ledger
    ports: ["127.0.0.1:${API_PORT:-8080}:8080"]
    volumes: ["./compose-tokens.json:/tokens.json:ro"]

  console:
    <<: *service
    command: [console, --listen=0.0.0.0:8090, --tokens-file=/tokens.json]
    environment:
      <<: *environment
      DATABASE_URL: postgres://oncepost_console@postgres/ledger
    ports: ["127.0.0.1:${CONSOLE_PORT:-8090}:8090"]
    volumes: ["./compose-console-tokens.json:/tokens.json:ro"]

  # docker compose run --rm oncepost status
  oncepost:
    <<: *service
    profiles: [tools]
    environment:
      <<: *environment
      DATABASE_URL: postgres://oncepost_operator@postgres/ledger
    restart: "no"
    depends_on: {}

volumes:
  postgres:
  kafka:
