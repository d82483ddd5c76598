"""Containers with different ids that are created at the same moment, with one cgroup."""
from concurrent.futures import ThreadPoolExecutor


def test_one_create_wins_the_cgroup(runtime, make_bundle):
    bundles = [make_bundle().command("sleep", "1000") for _ in range(8)]
    for bundle in bundles:
        bundle.set("linux.cgroupsPath", bundles[0].cgroup)

    for _ in range(10):
        with ThreadPoolExecutor(len(bundles)) as pool:
            results = list(pool.map(runtime.try_create, bundles))
        winners = [bundle for bundle, result in zip(bundles, results) if result.code == 0]
        assert len(winners) == 1, results
        for result in results:
            if result.code:
                result.error("linux.cgroupsPath", "give each container a cgroup of its own")
        # The losers' clean-up has left the winner alone.
        runtime("start", winners[0].id).ok()
        assert runtime("ps", "--format", "json", winners[0].id).ok() != "[]"
        runtime("delete", "--force", winners[0].id).ok()
