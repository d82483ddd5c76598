"""Each mistake gives one error that says where it is. The leak check shows that nothing is left."""
import json

import pytest


def create_with_text(runtime, bundle, text):
    (bundle.path / "config.json").write_bytes(text)
    return runtime("create", "--bundle", bundle.path, bundle.id)


def test_missing_bundle(runtime, tmp):
    runtime("create", "--bundle", tmp / "absent", "id").error("absent")


def test_missing_config(runtime, bundle):
    runtime("create", "--bundle", bundle.path, bundle.id).error("config.json")


def test_config_that_is_a_folder(runtime, bundle):
    (bundle.path / "config.json").mkdir()
    runtime("create", "--bundle", bundle.path, bundle.id).error("config.json")


def test_truncated_config(runtime, bundle):
    text = json.dumps(bundle.config).encode()
    for length in [*range(0, len(text), 97), len(text) - 1]:
        create_with_text(runtime, bundle, text[:length]).error("config.json")


@pytest.mark.parametrize("text", [
    b"[]", b"null", b"5", b"{}", b"{} {}", b"\xff\xfe", b'{"x":' + b"[" * 100000, b'{"x":' * 100000,
], ids=["array", "null", "number", "empty", "two", "binary", "deep-array", "deep-object"])
def test_not_a_config(runtime, bundle, text):
    create_with_text(runtime, bundle, text).error("config.json")


@pytest.mark.parametrize("path, value, named", [
    ("ociVersion", 1, "ociVersion"),
    ("ociVersion", "2.0.0", "ociVersion"),
    ("process", [], "process"),
    ("process.args", "sh", "process.args"),
    ("process.args", [], "process.args"),
    ("process.args", ["sh", 5], "process.args[1]"),
    ("process.env", ["NO_EQUALS_SIGN"], "process.env[0]"),
    ("process.cwd", "relative", "process.cwd"),
    ("process.terminal", "yes", "process.terminal"),
    ("process.rlimits", [{"type": "RLIMIT_NOPE", "soft": 1, "hard": 1}], "process.rlimits[0]"),
    ("process.rlimits", [{"type": "RLIMIT_CORE", "soft": 1, "hard": 1}] * 2, "process.rlimits[1]"),
    ("root", "rootfs", "root"),
    ("root.readonly", 1, "root.readonly"),
    ("hostname", {}, "hostname"),
    ("mounts.2.options", "ro", "mounts[2].options"),
    ("mounts.2", {"type": "tmpfs"}, "mounts[2]"),
    ("annotations", {"key": 5}, "annotations"),
    ("hooks.prestart", [{"path": "relative"}], "hooks.prestart[0]"),
    ("hooks.prestart", [{"path": "/bin/true", "timeout": -1}], "hooks.prestart[0].timeout"),
    ("linux.namespaces.1.type", "nope", "linux.namespaces[1]"),
    ("linux.namespaces.1.type", "mount", "linux.namespaces[1]"),
    ("linux.resources.memory.limit", "1G", "linux.resources.memory.limit"),
    ("linux.resources.memory.limit", 1 << 70, "linux.resources.memory.limit"),
    ("linux.resources.pids.limit", 1.5, "linux.resources.pids.limit"),
    ("linux.rootfsPropagation", "sideways", "linux.rootfsPropagation"),
    ("linux.maskedPaths", ["relative"], "linux.maskedPaths[0]"),
    ("linux.namespaces.1.path", "relative", "linux.namespaces[1].path"),
    ("linux.devices", [{"path": "/dev/x", "type": "x", "major": 1, "minor": 3}], "linux.devices[0].type"),
    ("process.rlimits", [{"type": "RLIMIT_CORE", "soft": 2, "hard": 1}], "process.rlimits[0]"),
    ("root.path", "", "root.path"),
    ("mounts.2", {"destination": "/x", "type": "bind"}, "mounts[2].source"),
    ("mounts.2", {"destination": "/x", "source": "x"}, "mounts[2].type"),
    ("mounts.2.uidMappings", [{"containerID": 0, "hostID": 1, "size": 1}], "uidMappings and gidMappings"),
])
def test_mistyped_field(runtime, bundle, path, value, named):
    runtime.try_create(bundle.set(path, value)).error(named)


@pytest.mark.parametrize("field", ["ociVersion", "root", "process"])
def test_missing_field(runtime, bundle, field):
    del bundle.config[field]
    runtime.run(bundle).error(field)


def test_unknown_fields_are_ignored_as_the_spec_demands(runtime, bundle):
    bundle.set("org_example", {"nested": [1, {"deep": None}]}).set("process.fromTheFuture", True)
    assert runtime.sh(bundle.set("ociVersion", "1.99.0-dev"), "echo ran") == "ran"


@pytest.mark.parametrize("name", ["", ".", "..", "a/b", "../escaped", "/absolute", "a b", ".cache", "x" * 2000],
                         ids=lambda name: repr(name[:12]))
def test_bad_id(runtime, bundle, tmp, name):
    runtime("create", "--bundle", bundle.save(), name).error("invalid container id")
    runtime("state", name).error("invalid container id")
    runtime("delete", "--force", name)
    assert bundle.rootfs.is_dir() and not (tmp / "escaped").exists()


def test_id_in_use(runtime, make_bundle):
    first, second = runtime.launch(make_bundle()), make_bundle()
    second.id = first.id
    runtime.try_create(second).error(first.id, "exists")
    assert first.status == "running"


@pytest.mark.parametrize("path", ["absent", "config.json"])
def test_root_that_is_no_folder(runtime, bundle, path):
    runtime.try_create(bundle.set("root.path", path)).error("root", path)


@pytest.mark.parametrize("program, phrase", [
    ("missing", "executable file not found in $PATH"),
    ("/bin/missing", "no such file or directory"),
    ("/etc/passwd", "permission denied"),
    ("/etc", "permission denied"),
])
def test_program_that_cannot_run_fails_create_in_words_that_engines_match(runtime, bundle, program, phrase):
    runtime.try_create(bundle.command(program)).error(program, phrase)


def test_program_with_a_missing_interpreter(runtime, bundle):
    bundle.add_file("/script", "#!/bin/missing\n", 0o755)
    runtime.run(bundle.command("/script")).error("/script", "no such file or directory")


def test_working_folder_that_is_a_file(runtime, bundle):
    runtime.try_create(bundle.set("process.cwd", "/etc/passwd")).error("/etc/passwd")


def test_pid_file_that_cannot_be_written(runtime, bundle, tmp):
    runtime.try_create(bundle, "--pid-file", tmp / "absent/pid").error("absent")


def test_error_from_inside_the_container_reaches_the_log(runtime, bundle, tmp):
    runtime.flags = ["--log", tmp / "log.json", "--log-format", "json"]
    runtime.try_create(bundle.command("missing")).error("executable file not found")
    [entry] = map(json.loads, (tmp / "log.json").read_text().splitlines())
    assert "executable file not found in $PATH" in entry["msg"]
