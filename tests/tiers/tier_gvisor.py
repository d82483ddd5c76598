"""gVisor, by the distribution's runsc, or by the one that $RUNSC names."""
import os

MEMORY = 128
# Not wget, whose blocking read() fails under Debian 12's runsc: see docs/reference/gvisor.md.
FETCH = r"(printf 'GET /hello HTTP/1.0\r\nHost: %s\r\n\r\n' $host | nc $host 80 | grep -x hello)"


def prepare(folder):
    return {"engine": os.environ["RUNSC"]} if os.environ.get("RUNSC") else {}
