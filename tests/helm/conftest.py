import shutil

import pytest

from harness import command, lane, manual
from harness.fleet import Fleet

IMAGE = "registry.example.com/agentrt"


class Operator:
    """Sits at a checkout with the cluster's kubeconfig, and follows the guide."""

    def __init__(self, fleet, folder):
        self.fleet, self.folder = fleet, folder
        folder.mkdir()
        (folder / "contrib").symlink_to(manual.CHECKOUT / "contrib")
        (folder / "build").symlink_to(lane.BUILD)

    def __call__(self, line):
        return command.run(["bash", "-c", line], cwd=self.folder, timeout=30 * lane.TIMEOUT)

    def follow(self, page, section, actions=None):
        manual.follow(page, section, actions=actions, cwd=self.folder, timeout=30 * lane.TIMEOUT)

    def change(self, flags):
        return self(f"helm upgrade agentrt contrib/helm/agentrt -n agentrt-system --reset-then-reuse-values {flags}")

    def push_image(self):
        """In place of a registry."""
        self.fleet.containerd("images", "import", self.folder / "agentrt-image.tar", timeout=10 * lane.TIMEOUT).ok()

    def push_variant(self, tag, edit):
        """Makes an image of the archive after a shell command has changed that."""
        self(f"""set -e; rm -rf variant; mkdir variant; tar -xf build/packages/agentrt-*.tar.gz -C variant
                 (cd variant/*; {edit}); tar -C variant -c $(ls variant) | gzip -1 >variant.tar.gz
                 contrib/helm/make-image variant.tar.gz {IMAGE}:{tag} agentrt-image.tar""").ok()
        self.push_image()
        return f"{IMAGE}:{tag}"


@pytest.fixture(scope="module")
def fleet(running_hosts, session_tmp, rootfs_template):
    manual.make_own_opt(session_tmp)
    # An earlier test's container has made this, and the chart refuses a node that has it.
    shutil.rmtree("/run/agentrt", ignore_errors=True)
    shutil.copytree(manual.CHECKOUT / "build/microvm", "/var/lib/agentrt-microvm")
    cluster = Fleet(session_tmp)
    try:
        cluster.start(rootfs_template)
        yield cluster
    finally:
        cluster.daemons.stop()


@pytest.fixture(scope="module")
def operator(fleet, session_tmp):
    return Operator(fleet, session_tmp / "checkout")
