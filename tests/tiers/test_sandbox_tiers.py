"""`sandbox` in each tier."""


def test_a_program_runs_with_and_without_a_workspace(agentrt, job, tier, shared):
    root = job().rootfs
    assert agentrt("sandbox", "--rootfs", root, "--", "job", "say", "hello").ok() == "hello"
    (shared / "file").write_text("data")
    result = agentrt("sandbox", "--rootfs", root, "--workspace", shared, "--", "job", "read", "/workspace/file")
    assert result.ok() == "data"
    assert ("not the working directory" in result.err) == (tier.name == "wasm")
