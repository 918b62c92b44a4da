"""What workers and orchestrators count, for `/metrics`."""

from collections.abc import Iterable

from prometheus_client import Counter, Gauge

from reground.results import RegionResult

CALLS = Gauge("reground_calls", "Interactive calls that this orchestrator has in the queue")
JOBS = Gauge("reground_jobs", "Jobs that are queued or running")
WORKERS = Gauge("reground_workers", "Live workers")
REGIONS = Counter("reground_regions", "Regions that this worker has finished", ["source", "status"])
USAGE = Counter("reground_model_usage", "Model calls and tokens that those regions took", ["unit"])


def count_regions(source: str, regions: Iterable[RegionResult]) -> None:
    for region in regions:
        REGIONS.labels(source, region.status).inc()
        for unit, amount in region.usage:
            USAGE.labels(unit).inc(amount)
