"""Runs a program and judges how it ended."""
import subprocess
import tempfile
from dataclasses import dataclass

from . import lane


@dataclass
class Result:
    code: int
    out: str
    err: str

    def ok(self):
        """Asserts success; returns stdout without the surrounding white space."""
        assert self.code == 0, self
        return self.out.strip()

    def failed(self, phrase):
        """Asserts that the workload or an engine's client failed, and printed why."""
        assert self.code > 0 and phrase in self.out + self.err, self

    def error(self, phrase, *more):
        """Asserts that the runtime failed with one line that holds every phrase; returns the line."""
        assert self.code > 0, self
        assert len(self.err.splitlines()) == 1, self
        assert self.err.startswith(("agentrt: ", "bare-runtime: ")), self
        for expected in (phrase, *more):
            assert expected in self.err, self
        return self.err.strip()

    def refused(self, rule):
        message = self.error(f"refused by policy [{rule}]: ")
        # Engines would take these words for a program that cannot be run.
        assert "permission denied" not in message.lower()
        assert "operation not permitted" not in message.lower()
        assert "; " in message, "a refusal says what to do instead"
        return message


def run(argv, input="", timeout=lane.TIMEOUT, **options):
    """Runs argv with pipes for stdio, as engines do, and reads them to their end."""
    done = subprocess.run([str(word) for word in argv], input=input, capture_output=True,
                          errors="replace", timeout=timeout, **options)
    return Result(done.returncode, done.stdout, done.stderr)


def run_detaching(argv, output, **options):
    """For commands whose children keep their stdio: stdout goes to the file `output`."""
    with open(output, "a") as out, tempfile.TemporaryFile("a+", errors="replace") as err:
        code = subprocess.call([str(word) for word in argv], stdin=subprocess.DEVNULL, stdout=out,
                               stderr=err, timeout=lane.TIMEOUT, **options)
        err.seek(0)
        return Result(code, "", err.read())


def after_mounting(script):
    """A launcher with a private mount namespace, which the script changes first. $$ is the program's pid."""
    return ["unshare", "--mount", "sh", "-c", f'{script} && exec "$@"', "sh"]
