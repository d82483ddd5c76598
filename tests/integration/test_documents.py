"""Input as people write it, in each kind of document."""
import json
import os

import pytest

from harness import cgroups
from harness.policy import write_policy


class Document:
    """`text` has NUMBER in place of one member, whose effect `use` returns."""

    def __init__(self, text, key, use):
        self.text, self.key, self.use = text.replace(f'"{key}": 77', "NUMBER"), key, use

    def __call__(self, member, before="", after=""):
        return self.use(before + self.text.replace("NUMBER", member.replace("KEY", self.key)) + after)


@pytest.fixture(params=["config", "exec", "update", "policy"])
def document(request, agentrt, bundle, tmp):
    def written(text, path=tmp / "document"):
        path.write_text(text)
        return path

    def run(text):
        written(text, bundle.path / "config.json")
        return agentrt("run", "--bundle", bundle.path, bundle.id)

    def update(text):
        result = agentrt("update", "--resources", written(text), bundle.id)
        result.out = cgroups.read(bundle.cgroup, "pids.max")
        return result

    if request.param == "config":
        return Document(json.dumps(bundle.command("id", "-u").set("process.user.uid", 77).config), "uid", run)
    if request.param == "policy":
        return Document('{"version": 1, "profiles": {"a": {"limits": {"pids": 77}}}}', "pids",
                        lambda text: agentrt("--policy", write_policy(tmp, text), "policy", "show", "a"))
    container = agentrt.launch(bundle)
    if request.param == "update":
        return Document('{"pids": {"limit": 77}}', "limit", update)
    return Document('{"cwd": "/", "args": ["id", "-u"], "user": {"gid": 5, "uid": 77}}', "uid",
                    lambda text: container.exec(flags=["--process", written(text)]))


def test_what_editors_and_encoders_add(document):
    optional = {"uid": "umask", "limit": "other", "pids": "memory"}[document.key]
    assert "77" in document(f'\r\n"KEY": 77,\r\n"{optional}": null\r\n', "\ufeff", "\r\n").ok()


def test_another_letter_case_is_never_dropped(document):
    result = document(f'"{document.key.upper()}": 77')
    assert "77" in result.ok() if document.key != "pids" else result.error("PIDS", "pids")


def test_mistakes_are_located(document):
    for value in ("[77]", "true", "7.7", "1" + "0" * 30, "1e400"):
        document(f'"KEY": {value}').error(f"{document.key}: expected")
    document('"KEY": "7\\u00007"').error("line 1, column", "NUL")
    document('"KEY": 77, "KEY": 78').error("line 1, column", "duplicate")
    document('"KEY": 77', after=" x").error("line 1, column", "trailing")
    document('"KEY": 77', after="\0").error("line 1, column")


def test_limits_are_stated(document):
    document('"KEY": ' + "[" * 100000).error("nested more than 64")
    document('"KEY": [' + "0," * 300000 + "0]").error("250000")
    document('"KEY": 77', after=" " * (17 << 20)).error("larger than")


def test_an_endless_config(agentrt, config_only):
    config = config_only.path / "config.json"
    config.symlink_to("/dev/zero")
    agentrt("create", "--bundle", config_only.path, "endless").error("larger than")
    config.unlink()
    os.mkfifo(config)
    agentrt("create", "--bundle", config_only.path, "endless").error("pipe")
