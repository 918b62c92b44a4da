# Transformers on an NVIDIA GPU. These images have a tag of their own, so that no CPU build is taken for one.
#   docker compose -f docker-compose.yml -f deploy/compose/cuda.yml up
x-gpu: &gpu
  build:
    args: { TORCH_BACKEND: cu132 }
  pull_policy: build
  environment:
    REGROUND_DEVICE: cuda
  shm_size: 2gb
  deploy:
    resources:
      reservations:
        devices: [{ driver: nvidia, count: 1, capabilities: [gpu] }]

services:
  models: { <<: *gpu, image: "reground-models:cuda" }
  verifier: { <<: *gpu, image: "reground-verifier:cuda" }
  mapper: { <<: *gpu, image: "reground-mapper:cuda" }
  trainer: { <<: *gpu, image: "reground-trainer:cuda" }

  worker: &in-flight
    environment:
      REGROUND_WORKER_IMAGES: ${REGROUND_WORKER_IMAGES:-8}
  orchestrator: *in-flight
