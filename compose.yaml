# docker compose up --scale worker=4
#
# The console is at http://127.0.0.1:8420 and traces are at http://127.0.0.1:16686. Secrets are
# drawn on the first start; `docker compose exec gateway cat token` prints the operator's.
name: dure

x-dure: &dure
  build: .
  init: true
  restart: unless-stopped
  stop_grace_period: 45s # Longer than DURE_DRAIN_S.
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  working_dir: /secrets/bus
  volumes: ["bus-secrets:/secrets/bus:ro"]
  environment: &environment
    DURE_HOST: 0.0.0.0
    DURE_PORT: "8420"
    DURE_MODEL: ${DURE_MODEL:-}
    DURE_MODEL_URL: ${DURE_MODEL_URL:-}
    DURE_MODEL_KEY: ${DURE_MODEL_KEY:-}
    DURE_KEEP_RUNS_S: ${DURE_KEEP_RUNS_S:-}
    DURE_KEEP_FILES_S: ${DURE_KEEP_FILES_S:-}
    DURE_TRACE_URL: http://127.0.0.1:16686/trace/{trace_id}
    OTEL_EXPORTER_OTLP_ENDPOINT: http://jaeger:4318
  healthcheck:
    test:
      - CMD
      - python
      - -c
      - >-
        import http.client, os, sys;
        probe = http.client.HTTPConnection('127.0.0.1', int(os.environ['DURE_PORT']));
        probe.request('GET', '/readyz');
        sys.exit(probe.getresponse().status != 200)
    interval: 5s
    timeout: 5s
    start_period: 60s
  depends_on:
    nats: {condition: service_healthy}

x-with-store: &with-store
  <<: *dure
  working_dir: /secrets/store
  volumes: ["store-secrets:/secrets/store:ro"]
  depends_on:
    nats: {condition: service_healthy}
    postgres: {condition: service_healthy}

services:
  gateway:
    <<: *with-store
    command: [dure, serve, gateway]
    ports: ["127.0.0.1:8420:8420"]
    environment:
      <<: *environment
      DURE_TOKEN: ${DURE_TOKEN:-}

  executor:
    <<: *with-store
    command: [dure, serve, executor]

  hub:
    <<: *with-store
    command: [dure, serve, hub]
    volumes: ["store-secrets:/secrets/store:ro", "models:/home/dure/.cache"]

  classifier:
    <<: *dure
    command: [dure, serve, classifier]

  planner:
    <<: *dure
    command: [dure, serve, planner]

  finalizer:
    <<: *dure
    command: [dure, serve, finalizer]

  worker:
    <<: *dure
    command: [dure, serve, worker, --agents, /agents]
    volumes: ["bus-secrets:/secrets/bus:ro", "${DURE_AGENTS:-./examples/finance}:/agents:ro"]

  secrets:
    build: .
    command: [python, /opt/dure/make_secrets.py, /secrets/bus, /secrets/store]
    volumes: ["bus-secrets:/secrets/bus", "store-secrets:/secrets/store"]
    network_mode: none

  nats:
    image: nats:2.11-alpine
    restart: unless-stopped
    command: [--config, /secrets/bus/nats.conf, --jetstream, --store_dir, /data, --http_port, "8222"]
    volumes: ["bus-secrets:/secrets/bus:ro", "nats:/data"]
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8222/healthz"]
      interval: 2s
      retries: 30
    depends_on:
      secrets: {condition: service_completed_successfully}

  postgres:
    image: postgres:17-alpine
    restart: unless-stopped
    command: [postgres, -c, max_connections=300]
    environment:
      POSTGRES_USER: dure
      POSTGRES_PASSWORD_FILE: /secrets/store/postgres-password
    volumes: ["store-secrets:/secrets/store:ro", "postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, dure]
      interval: 2s
      retries: 30
    depends_on:
      secrets: {condition: service_completed_successfully}

  jaeger:
    image: jaegertracing/jaeger:2.10.0
    restart: unless-stopped
    ports: ["127.0.0.1:16686:16686"]
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:16686/"]
      interval: 5s
      retries: 12

volumes:
  bus-secrets:
  store-secrets:
  nats:
  postgres:
  models:
