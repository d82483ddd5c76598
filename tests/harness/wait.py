import time

from . import lane


def settles(condition, timeout=lane.TIMEOUT):
    """Polls until condition() is true or time is up, and returns its last value."""
    deadline = time.monotonic() + timeout
    delay = 0.001
    while not (value := condition()) and time.monotonic() < deadline:
        time.sleep(delay)
        delay = min(delay * 2, 0.1)
    return value


def wait_for(condition, what, timeout=lane.TIMEOUT):
    value = settles(condition, timeout)
    assert value, f"timed out waiting for {what}"
    return value
