# The pipeline on one machine: see ../README.md. Kafka has no login, so its port is on loopback only.
name: glassbox

x-glassbox: &glassbox
  image: alpine:3.22 # for its certificate authorities; the binary is static
  entrypoint: [/usr/local/bin/glassbox]
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  environment:
    CLICKHOUSE_PASSWORD: &password ${CLICKHOUSE_PASSWORD:?set it in .env}
    GLASSBOX_DATA: /var/lib/glassbox

x-binary: &binary
  type: bind
  source: ${GLASSBOX_BINARY:-../../bin/glassbox}
  target: /usr/local/bin/glassbox
  read_only: true
  bind: {create_host_path: false}

services:
  kafka:
    image: apache/kafka:4.3.2
    restart: unless-stopped
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_LISTENERS: HOST://:9092,INSIDE://:19092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,INSIDE://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,INSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]
      interval: 30s
      start_period: 1m

  clickhouse:
    image: clickhouse/clickhouse-server:26.7
    restart: unless-stopped
    ports: ["127.0.0.1:9000:9000", "127.0.0.1:8123:8123"]
    volumes: ["clickhouse:/var/lib/clickhouse"]
    ulimits: {nofile: 262144}
    environment:
      CLICKHOUSE_USER: glassbox
      CLICKHOUSE_PASSWORD: *password
    healthcheck:
      test: [CMD, wget, -qO-, "http://127.0.0.1:8123/ping"]
      interval: 10s
      start_period: 1m

  ingest:
    <<: *glassbox
    command: [ingest, --config, /etc/glassbox/glassbox.yaml]
    user: "65534:65534"
    # The folder is mounted, not its files, so that a replaced hosts.pub is seen.
    volumes: [*binary, "./config:/etc/glassbox:ro"]
    depends_on:
      kafka: {condition: service_healthy}
      clickhouse: {condition: service_healthy}

  push:
    <<: *glassbox
    command: [pipeline, push, --config, /etc/glassbox/glassbox.yaml]
    volumes: [*binary, "./config:/etc/glassbox:ro", "push:/var/lib/glassbox"]
    depends_on:
      ingest: {condition: service_started}

volumes:
  kafka:
  clickhouse:
  push:
