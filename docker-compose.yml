# The CPU stack: `docker compose up`. The variants in deploy/compose are laid over this file: see docs/deploy.md.
name: reground

x-settings: &settings
  REGROUND_SECRETS_DIR: /secrets
  REGROUND_MODEL: ${REGROUND_MODEL:-}
  REGROUND_AGENT_MODEL: ${REGROUND_AGENT_MODEL:-}
  REGROUND_VERIFIER_MODEL: ${REGROUND_VERIFIER_MODEL:-}
  REGROUND_MAPPER_MODEL: ${REGROUND_MAPPER_MODEL:-}
  REGROUND_CONTRASTIVE_MODEL: ${REGROUND_CONTRASTIVE_MODEL:-}
  REGROUND_VISUAL_MODEL: ${REGROUND_VISUAL_MODEL:-}
  REGROUND_FINDER_MODEL: ${REGROUND_FINDER_MODEL:-}
  REGROUND_MASK_MODEL: ${REGROUND_MASK_MODEL:-}
  REGROUND_ADAPTER: ${REGROUND_ADAPTER:-}

x-downloads: &downloads
  <<: *settings
  HF_TOKEN: ${HF_TOKEN:-}

x-queue: &queue
  REGROUND_REDIS_URL: redis://redis:6379
  REGROUND_DATA_DIR: /data
  REGROUND_RUNS_DIR: /runs

x-container: &container
  build: { context: ., dockerfile: deploy/Dockerfile }
  user: "1000:1000"
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  # Any other setting goes in this file.
  env_file: [{ path: .env, required: false }]
  environment: *settings

x-service: &service
  <<: *container
  restart: unless-stopped
  stop_grace_period: 60s
  healthcheck:
    test: [CMD, python, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:8000/health')"]
    interval: 5s
    timeout: 10s
    retries: 6
    start_period: 30m # the first start downloads the models
  depends_on:
    keys: { condition: service_completed_successfully }

# In the short syntax, a folder written without "./" would name a volume.
x-data: &data
  type: bind
  source: ${REGROUND_DATA_DIR:-./data}
  target: /data
  read_only: true
  bind: { create_host_path: true }

services:
  # Generates the API key and the Redis password on the first start.
  keys:
    <<: *container
    command: [reground, keys, /secrets]
    volumes: ["secrets:/secrets"]
    network_mode: none

  redis:
    image: redis:7.4.7-alpine
    command: [redis-server, /secrets/redis.conf, --port, "6379", --dir, /data, --appendonly, "yes", --save, ""]
    user: "redis:1000"
    cap_drop: [ALL]
    restart: unless-stopped
    volumes: ["secrets:/secrets:ro", "redis:/data"]
    networks: [queue]
    healthcheck:
      test: [CMD-SHELL, "REDISCLI_AUTH=$$(cat /secrets/reground_redis_password) redis-cli -p 6379 ping | grep -q PONG"]
      interval: 5s
    depends_on:
      keys: { condition: service_completed_successfully }

  # Agent and verifier, from one copy of the model.
  models: &models
    <<: *service
    environment: *downloads
    command: [reground, serve, agent, verifier, --host, 0.0.0.0, --port, "8000"]
    volumes: ["secrets:/secrets:ro", "models:/models", "adapters:/adapters:ro"]

  # Off until deploy/compose/apart.yml starts it. It is here so that the other variants reach it too.
  verifier:
    <<: *models
    profiles: [apart]
    command: [reground, serve, verifier, --host, 0.0.0.0, --port, "8000"]

  # The image and text encoders. Their cache lies beside the models.
  mapper:
    <<: *service
    environment: *downloads
    command: [reground, serve, mapper, --host, 0.0.0.0, --port, "8000"]
    volumes: ["secrets:/secrets:ro", "models:/models"]

  worker:
    <<: *service
    command: [reground, worker, --host, 0.0.0.0, --port, "8000"]
    environment:
      <<: [*settings, *queue]
      REGROUND_AGENT_URL: http://models:8000
      REGROUND_VERIFIER_URL: http://models:8000
      REGROUND_MAPPER_URL: http://mapper:8000
    volumes: ["secrets:/secrets:ro", "runs:/runs", *data]
    networks: [default, queue]
    depends_on:
      redis: { condition: service_healthy }
      models: { condition: service_healthy }
      mapper: { condition: service_healthy }

  orchestrator:
    <<: *service
    command: [reground, serve, orchestrator, --host, 0.0.0.0, --port, "8000"]
    environment:
      <<: [*settings, *queue]
      REGROUND_LABEL_STUDIO_URL: ${REGROUND_LABEL_STUDIO_URL:-}
      REGROUND_LABEL_STUDIO_TOKEN: ${REGROUND_LABEL_STUDIO_TOKEN:-}
    ports: ["127.0.0.1:${REGROUND_PORT:-8000}:8000"]
    volumes: ["secrets:/secrets:ro", "runs:/runs", *data]
    networks: [default, queue]
    depends_on:
      redis: { condition: service_healthy }
      worker: { condition: service_healthy }

  # A job, not a service: `docker compose run --rm trainer`.
  trainer:
    <<: *container
    profiles: [train]
    command: [reground, train, "/data/${PAIRS:-pairs.jsonl}", --out, "/adapters/${ADAPTER:-selfeq}"]
    environment:
      <<: *downloads
      REGROUND_SECRETS_DIR: ""
      REGROUND_ADAPTER: ""
    volumes: ["models:/models", "adapters:/adapters", *data]

networks:
  queue: { internal: true }

volumes:
  adapters:
  models:
  redis:
  runs:
  secrets:
