"""What a user is told about a job."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, Field

State = Literal["queued", "running", "done", "failed", "cancelled"]
ResumeReason = Literal["unfinished", "changed", "retry"]
ACTIVE: tuple[State, ...] = ("queued", "running")


class JobStatus(BaseModel):
    id: str
    name: str = ""
    state: State
    kind: str
    dataset: str
    method: str | None = None
    classes: str | None = Field(None, description="Those that were asked for, in a line")
    examples: list[str] = []
    limit: int | None = None
    created: datetime
    done: int = Field(description="Regions that are finished, the failed ones included")
    total: int
    failed: int
    stage: str | None = Field(None, description="What a running job is doing")
    eta_seconds: float | None = Field(None, description="None until there is a rate to go by, and during a pause")
    waiting: str | None = Field(None, description="The outage that has paused the job")
    error: str | None = Field(None, description="Why the job failed")
    finding: str | None = Field(None, description="What the models found, in a sentence, once it is done")
    caveats: list[str] = Field([], description="Warnings, and what the job leaves out, a sentence each")
    resume: ResumeReason | None = Field(None, description="Why a resume would help; None where it would not")
    summary: dict[str, Any] | None = Field(None, description="The run's summary.json, once done. Lists leave it out")


class Preview(BaseModel):
    """What a job would work on. The counts are of the selected images, but for those of `splits`."""

    refusal: str | None = Field(None, description="Why it cannot work, after the name of the field at fault")
    format: str | None = None
    images: int = 0
    regions: int = 0
    splits: dict[str, int] = Field({}, description="The images of each")
    class_count: int = 0
    classes: dict[str, int] = Field({}, description="The regions of the commonest given labels")
    run_classes: str | None = Field(None, description="The job's own classes as they were understood")
    problem_count: int = 0
    problems: list[str] = Field([], description="The first few")
    caveats: list[str] = []
