"""What a user is told about a job."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, Field

State = Literal["queued", "running", "done", "failed", "cancelled"]
ACTIVE: tuple[State, ...] = ("queued", "running")


class JobStatus(BaseModel):
    id: str
    state: State
    kind: str
    dataset: str
    created: datetime
    done: int = Field(description="Regions that are finished, the failed ones included")
    total: int
    failed: int
    eta_seconds: float | None = Field(None, description="None until there is a rate to go by, and during a pause")
    waiting: str | None = Field(None, description="The outage that has paused the job")
    error: str | None = Field(None, description="Why the job failed")
    summary: dict[str, Any] | None = Field(None, description="The run's summary.json, once done. Lists leave it out")
