"""The released build, and the host that it shares with today's, as after an upgrade."""
import contextlib
import json

import pytest

from harness import lane, network
from harness.audit import events
from harness.bundle import Bundle
from harness.policy import write_policy
from harness.runtime import Container
from harness.service import HOST, write_secret
from harness.wait import wait_for
from harness.workload import Workload

# As tests/release/prepare fills it.
RELEASED = lane.TESTS.parent / "build/released"

WEB, OTHER = HOST, "other.example.net"
# The shell is pid 1, which gets only the signals that it catches.
IDLE = "trap 'echo asked to end; exit' TERM; echo up; while :; do sleep 1000 & wait; done"


def released_program():
    if not (RELEASED / "commit").exists():
        pytest.skip("the released version cannot be built: this checkout lacks its commit; try git fetch --unshallow")
    return RELEASED / "programs/agentrt"


def allowing(*names):
    """A profile's keys."""
    return {"network": {"allow": list(names)}}


def logged(runtime, container, event, **fields):
    """Waits until `audit` shows such a line for the container, and returns it."""
    def matching():
        return [line for line in events(runtime, container.id, event) if fields.items() <= line.items()]
    return wait_for(matching, f"{event} {fields} in the log of {container.id}")[0]


def listed(runtime):
    return {entry["id"] for entry in json.loads(runtime("list", "--format", "json").ok()) or []}


class Host:
    """One state root, one policy file and one audit log, which the `old` and the `new` build both use."""

    def __init__(self, old, new, folder, rootfs_template, hosts):
        assert old.root == new.root
        self.old, self.new, self.folder, self.hosts = old, new, folder, hosts
        self.log = folder / "audit.jsonl"
        self.secret_file = write_secret(folder / "secret")
        self._template = rootfs_template
        self._networks = {}
        self._cleanup = contextlib.ExitStack()
        self.set_profile()

    def set_profile(self, audit=None, **keys):
        """Writes the policy file, whose default is a profile with these keys."""
        policy = write_policy(self.folder, {"defaultProfile": "test", "profiles": {"test": keys},
                                            "audit": {"path": str(self.log), **(audit or {})}})
        self.old.flags, self.new.flags = ["--policy", policy], ["--policy", policy]

    def with_credential(self, **keys):
        """The keys of a profile that may use the credential TOKEN on WEB."""
        return {"network": {"caFile": str(self.hosts.certificate)},
                "credentials": [{"env": "TOKEN", "file": str(self.secret_file), "hosts": [WEB], **keys}]}

    def bundle(self):
        return Bundle(self.folder, self._template).bind(self.hosts.resolv_conf, "/etc/resolv.conf", "ro").shell(IDLE)

    def pod(self, pid=None):
        """A network namespace that leads to the test's hosts: a new one, or that of a process."""
        return self._cleanup.enter_context(contextlib.closing(network.Pod(pid)))

    def create(self, runtime, pod=None):
        """Without a pod it gets a network namespace of its own, connected afterwards, as under Docker."""
        container = runtime.create(self.bundle().namespace("network", pod and pod.path))
        self._networks[container.id] = pod or self.pod(container.pid)
        return container

    def launch(self, runtime, pod=None):
        container = self.create(runtime, pod)
        container.start().ok()
        container.wait_for_output("up")
        return container

    def take_over(self, container):
        """The same container, driven by the new build from here on."""
        return Container(self.new, container.bundle)

    def inherit(self, pod=None):
        """A container that the old build started and the new one drives."""
        return self.take_over(self.launch(self.old, pod))

    def network_of(self, container):
        return self._networks[container.id]

    def client(self, container):
        """A TLS client with the container's network, placeholder and CA file."""
        return self._cleanup.enter_context(contextlib.closing(Workload(container, self.network_of(container))))

    def reach(self, container):
        """The test hosts that a process in the container gets a page from. No request arrives at any other."""
        before = len(self.hosts.requests)
        lines = container.sh(f"""for host in {WEB} {OTHER}; do
            echo $host $(wget -qO- http://$host/hello 2>/dev/null || echo denied); done""").splitlines()
        answers = dict(line.split() for line in lines)
        assert set(answers) == {WEB, OTHER} and set(answers.values()) <= {"hello", "denied"}, lines
        reached = {name for name, answer in answers.items() if answer == "hello"}
        assert {name for name, _ in self.hosts.requests[before:]} == reached
        return reached

    def close(self):
        """The new build deletes every container, so that the leak check judges its `delete`."""
        with self._cleanup:
            for container_id in listed(self.new):
                self.new("delete", "--force", container_id).ok()
