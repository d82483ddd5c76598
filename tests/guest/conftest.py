"""Tests that change the whole machine. They run only in the guest, which is thrown away."""
import os

import pytest

from integration.conftest import (  # noqa: F401
    Teardown, agentrt, bare, bundle, make_bundle, make_runtime, runtime)


def pytest_runtest_setup():
    if "TEST_GUEST" not in os.environ:
        pytest.skip("runs only in the guest lane")


@pytest.fixture(autouse=True)
def teardown(tmp):
    """With no pid namespace of their own, these tests can look only for leftover state."""
    made = Teardown()
    yield made
    for program in made.runtimes:
        program.close()
        assert not program.leftovers()
