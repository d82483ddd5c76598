"""The host's own curl, git, pip and npm, with no proxy settings, against servers in the test world."""
import json
import os
import subprocess
import tarfile
import zipfile
from pathlib import Path

import pytest

TOOLS = {
    "curl": "curl -fsS https://{host}/hello http://{host}/hello http://{host}/hello | uniq",
    "git": "git clone -q https://{host}/repository/.git clone && cat clone/file",
    "pip": "/usr/bin/python3 -m pip install -q --retries 0 --disable-pip-version-check --target lib "
           "--index-url https://{host}/simple hello && cat lib/hello.txt",
    "npm": "npm install --silent --no-audit --fetch-retries 0 --registry https://{host}/npm hello "
           "&& cat node_modules/hello/file",
}


@pytest.fixture(scope="module")
def packages(running_hosts):
    top = running_hosts.files
    subprocess.run("""git init -q repository && cd repository && cp ../hello file && git add file &&
        git -c user.name=test -c user.email=test@example.com commit -qm first && git update-server-info""",
                   shell=True, cwd=top, check=True)

    (top / "simple/hello").mkdir(parents=True)
    with zipfile.ZipFile(top / "simple/hello/hello-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("hello.txt", "hello")
        wheel.writestr("hello-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: hello\nVersion: 1\n")
        wheel.writestr("hello-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("hello-1.dist-info/RECORD", "")

    (top / "npm").mkdir()
    package = {"name": "hello", "version": "1.0.0"}
    (top / "package.json").write_text(json.dumps(package))
    with tarfile.open(top / "hello.tgz", "w:gz") as archive:
        archive.add(top / "package.json", "package/package.json")
        archive.add(top / "hello", "package/file")
    package["dist"] = {"tarball": "https://web.example.com/hello.tgz"}
    (top / "npm/hello").write_text(json.dumps({"name": "hello", "dist-tags": {"latest": "1.0.0"},
                                               "versions": {"1.0.0": package}}))


@pytest.mark.parametrize("tool", TOOLS)
def test_fetches_through_the_allowlist(agentrt, member, set_network, hosts, packages, logged, tool):
    set_network("web.example.com")
    member.bind("/usr", "/usr", "ro").add_file("/certificate", hosts.certificate.read_text())
    for folder in Path("/").glob("lib*"):
        if folder.is_symlink():
            member.add_link(str(folder), os.readlink(folder))
        else:
            member.bind(folder, folder, "ro")
    member.process["env"] += [f"{name}=/certificate" for name in ("CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "PIP_CERT",
                                                                  "NODE_EXTRA_CA_CERTS")]
    container = agentrt.launch(member)
    assert container.sh("cd /tmp; " + TOOLS[tool].format(host="web.example.com")) == "hello"
    logged("net.allowed", host="web.example.com", port=443)
    hosts.reset()
    denied = container.exec("sh", "-c", "mkdir /tmp/2; cd /tmp/2; " + TOOLS[tool].format(host="tenant.example.net"))
    assert denied.out == ""
    assert hosts.connections == []
    logged("net.denied", host="tenant.example.net")
