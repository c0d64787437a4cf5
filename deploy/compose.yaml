# docker compose --file deploy/compose.yaml up --build, then open http://127.0.0.1:3000. The feed holds hateful text.
name: tidegate

x-tidegate: &tidegate
  build: {context: .., dockerfile: deploy/Dockerfile, target: cpu}
  environment: {TIDEGATE_BROKERS: "kafka:9092"}
  read_only: true
  tmpfs: [/tmp]
  depends_on:
    topics: {condition: service_completed_successfully}

services:
  kafka:
    image: apache/kafka:4.0.0
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, "localhost:9092"]
      interval: 10s
      retries: 12

  topics:
    <<: *tidegate
    command: [topics]
    depends_on:
      kafka: {condition: service_healthy}

  worker:
    <<: *tidegate
    command: [run, --shadow-model, default]
    restart: unless-stopped
    stop_grace_period: 15s
    deploy: {replicas: 2}

  feed:
    <<: *tidegate
    entrypoint: [sh, -c, "python -m tidegate.demo.sample | tidegate feed -"]
    command: []
    init: true

  prometheus:
    image: prom/prometheus:v3.5.0
    volumes:
      - ./compose/prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ./chart/files/rules.yaml:/etc/prometheus/rules.yaml:ro
    ports: ["127.0.0.1:9090:9090"]

  grafana:
    image: grafana/grafana:11.6.0
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /dashboards/tidegate.json
    volumes:
      - ./compose/datasources.yaml:/etc/grafana/provisioning/datasources/tidegate.yaml:ro
      - ./compose/dashboards.yaml:/etc/grafana/provisioning/dashboards/tidegate.yaml:ro
      - ./chart/files/dashboard.json:/dashboards/tidegate.json:ro
    ports: ["127.0.0.1:3000:3000"]
