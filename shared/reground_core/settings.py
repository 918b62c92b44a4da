"""What the operator chooses. Each setting is also a `REGROUND_*` variable."""

import os
from pathlib import Path
from typing import Any, Literal

from platformdirs import user_cache_path
from pydantic import BaseModel, ConfigDict, Field, SecretStr, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from reground_core.errors import InputError, explain
from reground_core.methods import Options

DEFAULT_MODEL = "HuggingFaceTB/SmolVLM-500M-Instruct"
Backend = Literal["transformers", "vllm", "openai"]


class ModelSpec(BaseModel):
    """The model of one role, and how it is reached."""

    model_config = ConfigDict(frozen=True)

    model: str
    backend: Backend = "transformers"
    url: str | None = None
    api_key: SecretStr | None = None


class Settings(BaseSettings, Options):
    """The options here are the defaults for requests that do not give their own."""

    model_config = SettingsConfigDict(env_prefix="REGROUND_", env_ignore_empty=True, extra="forbid", frozen=True)

    model: str = DEFAULT_MODEL
    backend: Backend = "transformers"
    vlm_url: str | None = None
    vlm_api_key: SecretStr | None = None
    vlm_timeout: float = Field(120, gt=0)
    vlm_concurrency: int = Field(16, ge=1)

    agent_model: str | None = None
    agent_backend: Backend | None = None
    agent_vlm_url: str | None = None
    agent_vlm_api_key: SecretStr | None = None
    verifier_model: str | None = None
    verifier_backend: Backend | None = None
    verifier_vlm_url: str | None = None
    verifier_vlm_api_key: SecretStr | None = None

    adapter: str | None = None
    locate_model: str | None = None
    locate_layers: str | None = None
    locate_tiles: int = Field(1, ge=1, le=5)
    mapper_model: str = "sentence-transformers/all-mpnet-base-v2"
    contrastive_model: str = "google/siglip2-base-patch16-224"
    visual_model: str = "facebook/dinov2-small"
    finder_model: str = "facebook/detr-resnet-50"
    mask_model: str = "facebook/sam-vit-base"
    prompts: Path | None = None
    calibration: Path | None = None

    device: str | None = None
    dtype: Literal["float32", "bfloat16", "float16"] | None = None
    trust_remote_code: bool = False
    cache_megabytes: int = Field(600, ge=0)
    cache_dir: Path = Field(default_factory=lambda: user_cache_path("reground"))

    label_studio_url: str | None = None
    label_studio_token: SecretStr | None = None

    server: str | None = None
    agent_url: str | None = None
    verifier_url: str | None = None
    locate_url: str | None = None
    mapper_url: str | None = None
    api_key: SecretStr | None = None
    redis_url: SecretStr | None = None
    redis_password: SecretStr | None = None
    secrets_dir: Path | None = None
    data_dir: Path | None = None
    runs_dir: Path = Path("runs")

    queue_limit: int = Field(64, ge=1)
    job_limit: int = Field(1000, ge=1)
    worker_calls: int = Field(4, ge=1)
    worker_images: int = Field(2, ge=1)
    yield_seconds: float = Field(30, ge=0)
    lease_seconds: float = Field(15, ge=1)
    stop_seconds: int = Field(25, ge=0)
    log_level: Literal["debug", "info", "warning", "error"] = "info"

    @classmethod
    def load(cls, **given: Any) -> Settings:
        """What is given and not None, then the environment, then the files of `secrets_dir`, then the defaults."""
        secrets = given.get("secrets_dir") or os.environ.get("REGROUND_SECRETS_DIR") or None
        if secrets and not os.path.isdir(secrets):
            raise InputError(f"there is no secrets folder {secrets}")
        try:
            return cls(_secrets_dir=secrets, **{name: value for name, value in given.items() if value is not None})
        except ValidationError as error:
            raise InputError(explain(error)) from None

    @property
    def key(self) -> str | None:
        return self.api_key.get_secret_value().strip() or None if self.api_key else None

    def spec(self, role: Literal["agent", "verifier"]) -> ModelSpec:
        own_url = getattr(self, f"{role}_vlm_url")
        return ModelSpec(
            model=getattr(self, f"{role}_model") or self.model,
            backend=getattr(self, f"{role}_backend") or self.backend,
            url=own_url or self.vlm_url,
            # The shared key belongs to the shared URL, and goes to no other server.
            api_key=getattr(self, f"{role}_vlm_api_key") or (None if own_url else self.vlm_api_key),
        )
