import inspect

import pytest

import reground


@pytest.mark.parametrize("name", ["Client", "Grounder", "Run"])
def test_every_public_method_shows_its_signature(name):
    methods = inspect.getmembers(getattr(reground, name), inspect.isfunction)
    signatures = [inspect.signature(method) for own, method in methods if not own.startswith("_")]
    assert signatures and all("self" in signature.parameters for signature in signatures)
