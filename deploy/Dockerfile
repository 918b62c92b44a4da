# Every Reground service runs from this image. Build it from the repository's root:
#   docker build -f deploy/Dockerfile -t reground:0.1.0 .
#   docker build -f deploy/Dockerfile -t reground:0.1.0-cuda --build-arg TORCH_BACKEND=cu132 .
FROM python:3.14.8-slim-bookworm

ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PYTHONUNBUFFERED=1 HF_HOME=/models XDG_CACHE_HOME=/models/cache

# For `reground paraphrase`.
RUN apt-get update && apt-get install -y --no-install-recommends wordnet-base && rm -r /var/lib/apt/lists/*

# PyPI's torch brings CUDA's libraries, which the CPU stack has no use for.
ARG TORCH_BACKEND=cpu
RUN pip install uv==0.14.1 && uv pip install --system --no-cache --compile-bytecode \
    --torch-backend "$TORCH_BACKEND" torch==2.16.0 torchvision==0.29.2

COPY pyproject.toml README.md /source/
COPY shared /source/shared
COPY services /source/services
RUN pip install /source && rm -r /source

# A new volume takes its owner from the folder that it is mounted on.
RUN groupadd --gid 1000 reground && useradd --uid 1000 --gid 1000 --create-home reground \
    && install -d -o 1000 -g 1000 /adapters /models /runs /secrets
USER 1000:1000
WORKDIR /home/reground
CMD ["reground", "--help"]
