"""What checkpoint and restore refuse before CRIU is needed. tests/guest/test_checkpoint.py has the rest."""
import pytest


def test_off_by_default(agentrt, bundle, make_bundle, tmp):
    container = agentrt.launch(bundle)
    agentrt("checkpoint", "--image-path", tmp / "image", container.id).refused("checkpoint")
    assert container.status == "running" and not (tmp / "image").exists()
    agentrt.try_create(make_bundle(), "--detach", "--image-path", tmp, verb="restore").refused("checkpoint")


def test_only_what_runs(agentrt, bundle, tmp):
    agentrt("checkpoint", "nobody").error("does not exist")
    agentrt("checkpoint", "--image-path", tmp / "image", agentrt.create(bundle).id).error("not running")


@pytest.mark.parametrize("verb", ["checkpoint", "restore"])
def test_unsupported_flags(agentrt, verb):
    for flag in ["--pre-dump", "--parent-path=a", "--auto-dedup", "--lazy-pages", "--status-fd=3",
                 "--page-server=a:1", "--ext-unix-sk", "--shell-job", "--link-remap", "--tcp-skip-in-flight",
                 "--lsm-profile=a:b", "--lsm-mount-context=a", "--manage-cgroups-mode=full", "--empty-ns=ipc"]:
        agentrt(verb, flag, "id").error(flag.split("=")[0], "is not supported")
