# Kafka, PostgreSQL and Siding on one machine. docs/deployment.md says how to write the .env file that it needs.
# Kafka has one broker and no login, so only Siding's port is published.
name: siding

x-siding: &siding
  image: siding:0.2.0
  environment:
    POSTGRES_PASSWORD: &password ${POSTGRES_PASSWORD:?set it in .env, to what openssl rand -hex 32 prints}
    SIDING_TOKEN: ${SIDING_TOKEN:?set it in .env, to what openssl rand -hex 32 prints}
    ADMIN_PASSWORD_HASH: ${ADMIN_PASSWORD_HASH:?set it in .env, in single quotes, to what siding hash-password prints}
  volumes:
    - ./queues.toml:/etc/siding/queues.toml:ro
    - siding:/var/lib/siding
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  kafka:
    image: docker.io/apache/kafka:4.1.1
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    volumes:
      - kafka:/var/lib/kafka/data
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "localhost:9092", --list]
      interval: 30s
      timeout: 20s
      start_period: 2m
    restart: unless-stopped

  postgres:
    image: docker.io/library/postgres:17
    environment:
      POSTGRES_USER: siding
      POSTGRES_PASSWORD: *password
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, because the server that sets up a new volume answers on its socket and then stops.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, siding]
      interval: 5s
      start_period: 1m
    restart: unless-stopped

  topics:
    <<: *siding
    command: [topics, create]
    depends_on:
      kafka: { condition: service_healthy }

  siding:
    <<: *siding
    ports: ["127.0.0.1:8480:8480"]
    depends_on:
      postgres: { condition: service_healthy }
      topics: { condition: service_completed_successfully }
    # Longer than service.shutdown_timeout.
    stop_grace_period: 60s
    restart: unless-stopped

volumes:
  kafka:
  postgres:
  siding:
