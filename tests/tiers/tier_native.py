"""The native tier, and the defaults for the others."""
import subprocess

# Whether a program can catch a signal, and open a connection.
HAS_SIGNAL_HANDLERS = True
HAS_NETWORK = True
# A limit that leaves the engine room to start, in MiB.
MEMORY = 64
# Prints the page /hello of $host, or fails.
FETCH = "wget -qO- http://$host/hello"


def prepare(folder):
    """Runs once, with a folder of its own. Returns the profile's keys other than `isolation`."""
    return {}


def compile_job(source, program):
    subprocess.check_call(["cc", "-static", "-O1", "-s", "-Wall", "-Wextra", "-o", program, source])
