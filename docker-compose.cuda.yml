# Transformers on an NVIDIA GPU.
#   docker compose -f docker-compose.yml -f docker-compose.cuda.yml up
x-gpu: &gpu
  build:
    args: { TORCH_BACKEND: cu130 }
  environment:
    REGROUND_DEVICE: cuda
  shm_size: 2gb
  deploy:
    resources:
      reservations:
        devices: [{ driver: nvidia, count: 1, capabilities: [gpu] }]

services:
  models: *gpu
  trainer: *gpu

  worker: &in-flight
    environment:
      REGROUND_WORKER_IMAGES: ${REGROUND_WORKER_IMAGES:-8}
  orchestrator: *in-flight
