"""An ordinary user with no subuid range and no policy file, who has installed an agent and has a project."""
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import command, lane
from harness.leaks import LeakCheck
from harness.model import Model
from harness.screen import Screen

USER = 54321
NVM = ".nvm/versions/node/v22.0.0"
PREFIXES = {"claude": ".local", "codex": NVM, "gemini": ".npm-global", "opencode": ".local"}
OTHER_HOSTS = ["platform.claude.com", "claude.ai", "auth.openai.com", "chatgpt.com", "oauth2.googleapis.com",
               "cloudcode-pa.googleapis.com", "models.opencode.ai"]


def link_or_copy(source, target):
    """The cached installs are large. They stay root's, so the user cannot change them."""
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)


class User:
    def __init__(self, folder, programs):
        self.home = folder / "home"
        self.project = self.home / "my project"
        self.project.mkdir(parents=True)
        (self.home / "diary").write_text("private\n")
        (self.home / ".gitconfig").write_text("[user]\nname = Test User\nemail = user@example.com\n")
        (folder / "run").mkdir(0o700)
        subprocess.check_call(["chown", "-R", f"{USER}:{USER}", self.home, folder / "run"])
        folders = [self.home / prefix / "bin" for prefix in PREFIXES.values()]
        self.env = {"HOME": self.home, "XDG_RUNTIME_DIR": folder / "run", "LANG": "C.UTF-8",
                    "PATH": ":".join(map(str, [*folders, programs, "/usr/bin", "/bin"]))}
        self.run("git", "init", "--quiet").ok()

    @property
    def launcher(self):
        """Nothing of the environment that the tests were started in may reach an agent."""
        return ["setpriv", f"--reuid={USER}", f"--regid={USER}", "--clear-groups",
                "env", "-i", *(f"{name}={value}" for name, value in self.env.items())]

    def run(self, *argv):
        return command.run([*self.launcher, *argv], cwd=self.project, timeout=3 * lane.TIMEOUT)

    def terminal(self):
        return Screen(self.launcher, self.project)

    def make_prefix(self, prefix):
        self.run("mkdir", "-p", *(self.home / prefix / part for part in ("bin", "lib"))).ok()

    def install_node(self):
        node = Path(shutil.which("node")).resolve()
        self.make_prefix(NVM)
        shutil.copy(node, self.home / NVM / "bin/node")
        for library in [] if node.is_relative_to("/usr") else node.parent.parent.glob("lib/*.so*"):
            shutil.copy(library, self.home / NVM / "lib", follow_symlinks=False)

    def install(self, name):
        """Node is under nvm, and the agent under one of three kinds of prefix."""
        self.install_node()
        self.make_prefix(PREFIXES[name])
        for entry in (f"bin/{name}", "lib/node_modules"):
            source, target = Path(os.environ["AGENTS_CACHE"], name, entry), self.home / PREFIXES[name] / entry
            if source.is_symlink():
                target.symlink_to(source.readlink())
            else:
                shutil.copytree(source, target, symlinks=True, copy_function=link_or_copy)

    def files_with(self, text):
        """Those that the user, agentrt or the agent wrote."""
        return command.run(["grep", "-rlF", "--exclude-dir=node_modules", "--exclude-dir=.nvm", "-D", "skip", text,
                            self.home.parent / "run", self.home]).out.splitlines()


@pytest.fixture(scope="session")
def programs(session_tmp):
    """A copy, since the checkout may be closed to other users."""
    return shutil.copytree(lane.BUILD, session_tmp / "programs", ignore=lambda folder, names: [
        name for name in names if not name.startswith("agentrt") or Path(folder, name).is_dir()])


@pytest.fixture
def user(tmp, programs):
    check = LeakCheck()
    yield User(tmp, programs)
    assert not check.finish()


@pytest.fixture
def model(tmp, hosts):
    """The lane has no way out. Its resolver leads the makers' names to the mock, and its only CA is the mock's."""
    model = Model(hosts, tmp, {}, [], OTHER_HOSTS)
    mounts = {"/etc/resolv.conf": hosts.resolv_conf, "/etc/ssl/certs/ca-certificates.crt": model.certificate}
    for target, source in mounts.items():
        subprocess.check_call(["mount", "--bind", source, target])
    yield model
    subprocess.check_call(["umount", "--lazy", *mounts])
