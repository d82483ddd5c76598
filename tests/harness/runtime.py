"""Drives a runtime through its command line, as an engine would."""
import json
import subprocess

from . import command
from .wait import settles, wait_for


class Runtime:
    def __init__(self, program, folder):
        self.program = program
        self.root = folder / f"{program.name}-state"
        self.launcher = []
        self.flags = []
        self._containers = []
        self._processes = []

    def argv(self, *args):
        return [str(word) for word in (*self.launcher, self.program, "--root", self.root, *self.flags, *args)]

    def __call__(self, *args, **options):
        return command.run(self.argv(*args), **options)

    def run(self, bundle, *flags, **options):
        return self("run", "--bundle", bundle.save(), *flags, bundle.id, **options)

    def sh(self, bundle, script):
        """Runs a script in a new container, asserts that it succeeds, and returns its output."""
        return self.run(bundle.shell(script)).ok()

    def spawn(self, *args, **options):
        """Starts a command without waiting for it; stdin and stdout are pipes unless given."""
        options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, **options}
        self._processes.append(subprocess.Popen(self.argv(*args), **options))
        return self._processes[-1]

    def try_create(self, bundle, *flags, verb="create", **options):
        container = Container(self, bundle)
        argv = self.argv(verb, "--bundle", bundle.save(), *flags, bundle.id)
        result = command.run_detaching(argv, container.output_file, **options)
        if result.code == 0:
            self._containers.append(container)
        return result

    def create(self, bundle, *flags, **options):
        self.try_create(bundle, *flags, **options).ok()
        return self._containers[-1]

    def launch(self, bundle, script="exec sleep 1000"):
        """Returns a running container."""
        container = self.create(bundle.shell(script))
        container.start().ok()
        return container

    def explain(self, bundle):
        result = self("explain", "--json", "--bundle", bundle.save())
        assert result.out, result
        report = json.loads(result.out)
        assert result.code == {"run": 0, "refuse": 1}[report["verdict"]], result
        return report

    def refusals(self, bundle):
        """The rules that would refuse the bundle. Starts nothing."""
        return {refusal["rule"] for refusal in self.explain(bundle)["refusals"]}

    def leftovers(self):
        if not self.root.exists():
            return []
        entries = [*self.root.iterdir(), *self.root.glob(".spares/*")]
        return [f"state {entry}" for entry in entries if entry.name not in (".cache", ".spares")]

    def close(self):
        """Removes what succeeded. What a failed command left stays, for the leak check to find."""
        for container in reversed(self._containers):
            if (self.root / container.id).exists():
                container.delete("--force")
        for process in self._processes:
            if not settles(lambda: process.poll() is not None, timeout=2):
                process.kill()
            with process:
                pass


class Container:
    def __init__(self, runtime, bundle):
        self.runtime = runtime
        self.bundle = bundle
        self.id = bundle.id
        self.output_file = bundle.path / "output"

    def state(self):
        return json.loads(self.runtime("state", self.id).ok())

    @property
    def pid(self):
        return self.state()["pid"]

    @property
    def status(self):
        return self.state()["status"]

    @property
    def output(self):
        return self.output_file.read_text()

    def start(self):
        return self.runtime("start", self.id)

    def kill(self, *signal):
        return self.runtime("kill", self.id, *signal)

    def delete(self, *flags):
        return self.runtime("delete", *flags, self.id)

    def pids(self):
        return json.loads(self.runtime("ps", "--format", "json", self.id).ok())

    def exec(self, *args, flags=(), **options):
        return self.runtime("exec", *flags, self.id, *args, **options)

    def exec_detached(self, *args, flags=()):
        """Returns the new process's pid."""
        pid_file = self.bundle.path / "exec.pid"
        argv = self.runtime.argv("exec", "--detach", "--pid-file", pid_file, *flags, self.id, *args)
        command.run_detaching(argv, self.output_file).ok()
        return int(pid_file.read_text())

    def exec_process(self, process):
        file = self.bundle.path / "process.json"
        file.write_text(json.dumps(process))
        return self.exec(flags=["--process", file])

    def sh(self, script, flags=()):
        return self.exec("sh", "-c", script, flags=flags).ok()

    def wait_for_output(self, text):
        wait_for(lambda: text in self.output, f"{text!r} from {self.id}")

    def wait_until_stopped(self):
        wait_for(lambda: self.status == "stopped", f"{self.id} to stop")
