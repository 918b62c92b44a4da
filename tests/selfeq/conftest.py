import pytest
import torch

from tests import tiny
from tests.selfeq import shapes


@pytest.fixture(autouse=True, scope="module")
def one_thread():
    """Tiny models lose time to a second thread."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


@pytest.fixture(scope="session")
def blip(tmp_path_factory):
    return shapes.save_blip(tmp_path_factory.mktemp("blip"))


@pytest.fixture(scope="session")
def pairs(tmp_path_factory):
    return shapes.write(tmp_path_factory.mktemp("shapes"), range(8))


@pytest.fixture(scope="session")
def family(tmp_path_factory):
    """The folder of a tiny model of that family."""
    root = tmp_path_factory.mktemp("families")
    return lambda name: str(root / name) if (root / name).exists() else tiny.save(name, root / name)
