# `docker compose up` runs Kafka, Redis and one worker of each kind, with every port on loopback.
# Settings go in a file named .env beside this one, as STREAM_APP_* lines.
name: stream-app

x-worker: &worker
  build: .
  init: true
  restart: unless-stopped
  stop_grace_period: 15s
  depends_on:
    kafka: { condition: service_healthy }
    redis: { condition: service_healthy }
  env_file:
    - { path: .env, required: false }
  environment:
    STREAM_APP_KAFKA: kafka:19092
    STREAM_APP_REDIS: redis://redis:6379/0
    STREAM_APP_SCALE: ${STREAM_APP_SCALE:-}
    STREAM_APP_HTTP_HOST: 0.0.0.0
    STREAM_APP_HTTP_PORT: 6066
    STREAM_APP_HTTP_TOKEN: ${STREAM_APP_HTTP_TOKEN:-}
  volumes:
    - workers:/var/lib/stream-app
  # Unless a token is given, the first worker to start makes one. `ln` never replaces, so all agree on it.
  entrypoint:
    - sh
    - -ec
    - |
      if [ -z "$$STREAM_APP_HTTP_TOKEN" ]; then
        draft=$$(mktemp -p .)
        python -c 'import secrets; print(secrets.token_urlsafe())' > "$$draft"
        ln "$$draft" http-token 2>/dev/null || true
        rm "$$draft"
        STREAM_APP_HTTP_TOKEN=$$(cat http-token)
        export STREAM_APP_HTTP_TOKEN
      fi
      exec stream-app "$$@"
    - stream-app
  healthcheck:
    test: [CMD, python, -c, "import http.client as h; c = h.HTTPConnection('127.0.0.1', 6066); c.request('GET', '/health'); exit(c.getresponse().status != 200)"]
    interval: 10s
    timeout: 5s
    start_period: 3m

services:
  learn:
    <<: *worker
    command: [worker, learn]
    ports: ["127.0.0.1:6067:6066"]

  serve:
    <<: *worker
    command: [worker, serve]
    ports: ["127.0.0.1:6066:6066"]

  kafka:
    image: apache/kafka:4.4.0
    restart: unless-stopped
    stop_grace_period: 30s
    ports: ["127.0.0.1:9092:9092"]
    volumes:
      - kafka:/var/lib/kafka/data
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      # Containers and programs on the host each get an address that they can reach.
      KAFKA_LISTENERS: CONTAINERS://:19092,HOST://:9092,CONTROLLER://127.0.0.1:9093
      KAFKA_ADVERTISED_LISTENERS: CONTAINERS://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: CONTAINERS:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: CONTAINERS
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@127.0.0.1:9093
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, "kafka:19092"]
      interval: 30s
      timeout: 20s
      start_period: 1m

  redis:
    image: redis:8
    restart: unless-stopped
    ports: ["127.0.0.1:6379:6379"]
    volumes:
      - redis:/data
    command: [redis-server, --appendonly, "yes", --save, "", --maxmemory-policy, noeviction, --rdbcompression, "no", --hash-max-listpack-entries, "512"]
    healthcheck:
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]
      interval: 5s
      timeout: 3s
      start_period: 1m

volumes:
  kafka:
  redis:
  workers:
