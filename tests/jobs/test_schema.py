"""Schemathesis on every route of the OpenAPI document."""

import httpx
import pytest
import schemathesis
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from reground import Client
from tests.jobs.processes import CALL, Cluster, write_stripes

# Made-up images and paths are refused at the door, so each case is also sent with real ones.
REAL = {"image": CALL["image"], "dataset": "instances.json", "images": "images"}


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("schema")) as cluster:
        write_stripes(cluster.folder / "data", 1)
        services = "orchestrator", "agent", "verifier", "mapper"
        cluster.ready(url := cluster.start("server", "serve", *services, module="tests.jobs.faulty"))
        yield url


def test_no_request_gets_a_5xx(url):
    schema = schemathesis.openapi.from_url(f"{url}/openapi.json")
    operations = [found.ok() for found in schema.get_all_operations()]
    assert {"/ground", "/locate", "/jobs", "/jobs/{id}/resume", "/agent/propose"} <= {item.path for item in operations}
    with Client(url) as client:
        id = client.submit("audit", "instances.json").id

    for operation in operations:

        @settings(max_examples=20, suppress_health_check=list(HealthCheck))
        @given(st.one_of([operation.as_strategy(generation_mode=mode) for mode in schemathesis.GenerationMode]))
        def probe(case):
            case.call_and_validate(checks=[schemathesis.checks.not_a_server_error])
            if case.path_parameters:
                case.path_parameters["id"] = id
            elif isinstance(case.body, dict) and case.media_type == "application/json":
                case.body |= {name: value for name, value in REAL.items() if name in case.body}
            case.call_and_validate(checks=[schemathesis.checks.not_a_server_error])

        probe()
    assert httpx.get(f"{url}/health").is_success
