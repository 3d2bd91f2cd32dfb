import signal

import pytest
from hypothesis import HealthCheck, settings

from fastclf._core import dispatch

settings.register_profile(
    "quick",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=50,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def ctrl_c_is_heard():
    """A shell makes its background jobs ignore it."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(params=dispatch.instruction_sets())
def isa(request):
    """Runs the test once for each instruction set that this machine has."""
    before = dispatch.instruction_set()
    yield dispatch.use(request.param)
    dispatch.use(before)
