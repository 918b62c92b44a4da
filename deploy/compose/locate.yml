# `/locate` needs gradients, which vLLM does not give. This adds a verifier that runs Transformers, on the CPU.
#   docker compose -f docker-compose.yml -f deploy/compose/vllm.yml -f deploy/compose/locate.yml up
services:
  locator:
    extends: { file: docker-compose.yml, service: models }
    command: [reground, serve, verifier, --host, 0.0.0.0, --port, "8000"]
    environment:
      REGROUND_VERIFIER_BACKEND: transformers
      REGROUND_VERIFIER_MODEL: ${LOCATOR_MODEL:-HuggingFaceTB/SmolVLM-500M-Instruct}
      REGROUND_ADAPTER: ${LOCATOR_ADAPTER:-}

  worker:
    environment:
      REGROUND_LOCATE_URL: http://locator:8000
    depends_on:
      locator: { condition: service_healthy }
