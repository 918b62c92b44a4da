# vLLM runs the model on an NVIDIA GPU; agent and verifier call it.
#   docker compose -f docker-compose.yml -f deploy/compose/vllm.yml up
x-model: &model ${REGROUND_MODEL:-Qwen/Qwen3-VL-4B-Instruct}

services:
  vllm:
    image: vllm/vllm-openai:v0.33.0
    entrypoint: [vllm, serve]
    # The adapter is served under its path, so that REGROUND_ADAPTER means what it does without vLLM.
    command: >-
      '${REGROUND_MODEL:-Qwen/Qwen3-VL-4B-Instruct}'
      --port=8000
      --gpu-memory-utilization=${VLLM_GPU_SHARE:-0.7}
      --max-model-len=8192
      '--limit-mm-per-prompt={"image": 1, "video": 0}'
      ${REGROUND_ADAPTER:+--enable-lora --max-lora-rank=64 '--lora-modules=${REGROUND_ADAPTER}=${REGROUND_ADAPTER}'}
    user: "1000:1000"
    environment: { HOME: /tmp, USER: vllm, HF_HOME: /models, HF_TOKEN: "${HF_TOKEN:-}", VLLM_NO_USAGE_STATS: "1" }
    shm_size: 4gb
    restart: unless-stopped
    volumes: ["models:/models", "adapters:/adapters:ro"]
    networks: [vllm]
    deploy:
      resources:
        reservations:
          devices: [{ driver: nvidia, count: 1, capabilities: [gpu] }]
    healthcheck:
      test: [CMD, python3, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:8000/health')"]
      interval: 10s
      retries: 6
      start_period: 60m
    depends_on:
      # The mapper mounts the model cache first, which gives the volume its owner.
      mapper: { condition: service_started }

  models: &caller
    environment:
      REGROUND_MODEL: *model
      REGROUND_BACKEND: vllm
      REGROUND_VLM_URL: http://vllm:8000/v1
    networks: [default, vllm]
    depends_on:
      vllm: { condition: service_healthy }
  verifier: *caller

  worker:
    environment:
      REGROUND_WORKER_CALLS: ${REGROUND_WORKER_CALLS:-16}
      REGROUND_WORKER_IMAGES: ${REGROUND_WORKER_IMAGES:-8}
      # vLLM takes a new request into its next step, so jobs need not stand aside.
      REGROUND_YIELD_SECONDS: "0"

  orchestrator:
    environment:
      REGROUND_MODEL: *model
      REGROUND_WORKER_IMAGES: ${REGROUND_WORKER_IMAGES:-8}

networks:
  vllm:
