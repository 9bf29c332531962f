# A whole stack on one machine, for trying out. Every port is published on loopback only.
name: weakstream

x-weakstream: &weakstream
  build:
    context: ../..
    dockerfile: deploy/Dockerfile
  environment:
    WEAKSTREAM_WEB__TOKEN: ${WEAKSTREAM_WEB__TOKEN:?set it to a long random text}
  volumes:
    - ./weakstream.toml:/etc/weakstream/weakstream.toml:ro
    - kernels:/var/cache/weakstream
    - /tmp
  read_only: true
  cap_drop: [ALL]
  restart: unless-stopped
  stop_grace_period: 30s
  depends_on:
    kafka: {condition: service_healthy}
    registry: {condition: service_healthy}

x-worker: &worker
  <<: *weakstream
  command: [run]
  healthcheck:
    test:
      - CMD
      - python
      - -c
      - import urllib.request as web; web.urlopen("http://127.0.0.1:6066/readyz")
    start_period: 10m  # a first start compiles the learner
    interval: 10s

services:
  kafka:
    image: apache/kafka:4.4.0
    ports: ["127.0.0.1:9092:9092"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: HOST://:9092,STACK://:19092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,STACK://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,STACK:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: STACK
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, "kafka:19092"]
      start_period: 1m
      interval: 30s

  registry:
    image: confluentinc/cp-schema-registry:7.9.0
    ports: ["127.0.0.1:8081:8081"]
    environment:
      SCHEMA_REGISTRY_HOST_NAME: registry
      SCHEMA_REGISTRY_LISTENERS: http://0.0.0.0:8081
      SCHEMA_REGISTRY_KAFKASTORE_BOOTSTRAP_SERVERS: kafka:19092
    depends_on:
      kafka: {condition: service_healthy}
    healthcheck:
      test: [CMD, bash, -c, "echo > /dev/tcp/127.0.0.1/8081"]
      start_period: 2m
      interval: 10s

  worker-1:
    <<: *worker
    ports: ["127.0.0.1:6066:6066"]

  worker-2: *worker

  desk:
    <<: *weakstream
    command: [annotate]
    ports: ["127.0.0.1:6067:6067"]

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    secrets: [token]
    volumes:
      - ./prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ../monitoring/alerts.yaml:/etc/prometheus/alerts.yaml:ro

  grafana:
    image: grafana/grafana:12.1.0
    ports: ["127.0.0.1:3000:3000"]
    secrets: [token]
    environment:
      GF_SECURITY_ADMIN_PASSWORD__FILE: /run/secrets/token
    volumes:
      - ./grafana-datasource.yaml:/etc/grafana/provisioning/datasources/prometheus.yaml:ro
      - ./grafana-dashboards.yaml:/etc/grafana/provisioning/dashboards/weakstream.yaml:ro
      - ../monitoring/dashboard.json:/etc/grafana/dashboards/weakstream.json:ro

secrets:
  token:
    environment: WEAKSTREAM_WEB__TOKEN

volumes:
  kafka:
  kernels:
