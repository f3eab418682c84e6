# unbait with Kafka, Redis, Prometheus and Grafana on one machine. docs/deploy.md says how to start it.
name: unbait

services:
  unbait:
    build: { context: .., dockerfile: deploy/Dockerfile }
    restart: unless-stopped
    init: true
    stop_grace_period: 45s
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    ports: ["127.0.0.1:8080:8080"]
    environment:
      UNBAIT_KAFKA: kafka:19092
      UNBAIT_KAFKA_CLIENT: confluent
      UNBAIT_REDIS: redis://redis:6379
      UNBAIT_ADMIN_KEYS: ${ADMIN_KEY:?set it in deploy/.env}
      UNBAIT_READ_KEYS: ${READ_KEY:?set it in deploy/.env}
      UNBAIT_WRITE_KEYS: ${WRITE_KEY:?set it in deploy/.env}
    depends_on:
      kafka: { condition: service_healthy }
      redis: { condition: service_healthy }

  kafka:
    image: apache/kafka:4.4.0
    restart: unless-stopped
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: HOST://:9092,INTERNAL://:19092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,INTERNAL://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,INTERNAL:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INTERNAL
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_NUM_PARTITIONS: 6
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-cluster.sh, cluster-id, --bootstrap-server, "kafka:19092"]
      interval: 30s
      start_period: 2m

  redis:
    image: redis:8
    restart: unless-stopped
    command: [--appendonly, "yes", --maxmemory, 3gb, --maxmemory-policy, noeviction]
    volumes: ["redis:/data"]
    healthcheck:
      test: [CMD-SHELL, redis-cli ping | grep PONG]
      interval: 5s
      start_period: 2m

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    secrets: [read_key]
    volumes: ["./prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]

  grafana:
    image: grafana/grafana:12.1.0
    restart: unless-stopped
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?set it in deploy/.env}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/unbait.json
    volumes:
      - ./grafana/datasource.yaml:/etc/grafana/provisioning/datasources/unbait.yaml:ro
      - ./grafana/provider.yaml:/etc/grafana/provisioning/dashboards/unbait.yaml:ro
      - ./grafana/dashboard.json:/etc/grafana/dashboards/unbait.json:ro
      - grafana:/var/lib/grafana

secrets:
  read_key: { environment: READ_KEY }

volumes: { kafka: {}, redis: {}, prometheus: {}, grafana: {} }
