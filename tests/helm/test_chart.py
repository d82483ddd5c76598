"""What can be told of the chart and the metrics without a cluster."""
import json
import re

import pytest
import yaml

from harness import command, lane, metrics
from harness.bundle import Bundle
from harness.runtime import Runtime

CHART = lane.TESTS.parent / "contrib/helm/agentrt"
no_runtime = pytest.mark.no_runtime("only Helm and promtool run")


def template(*flags):
    return command.run(["helm", "template", "agentrt", CHART, "--kube-version=1.34.0", "--set=image=image:1", *flags])


def render(*flags):
    items = yaml.safe_load_all(template(*flags).ok())
    return {(item["kind"], item["metadata"]["name"]): item for item in items if item}


@no_runtime
def test_lint():
    assert "0 chart(s) failed" in command.run(["helm", "lint", "--strict", CHART, "--set=image=image:1"]).ok()


@no_runtime
def test_classes_select_the_labels_and_are_required():
    made = render("--set=runtimeClasses.sandboxed=gvisor,runtimeClasses.dev=null")
    classes = {name: item for (kind, name), item in made.items() if kind == "RuntimeClass"}
    assert sorted(classes) == ["agentrt", "agentrt-sandboxed", "agentrt-strict", "agentrt-workbench"]
    assert classes["agentrt"]["scheduling"]["nodeSelector"] == {"agentrt.io/ready": "true"}
    assert classes["agentrt-sandboxed"]["scheduling"]["nodeSelector"] == {
        "agentrt.io/ready": "true", "agentrt.io/profile-sandboxed": "true"}
    overhead = yaml.safe_load((CHART / "values.yaml").read_text())["overhead"]
    assert classes["agentrt-sandboxed"]["overhead"]["podFixed"] == overhead["gvisor"]
    [rule] = made["ValidatingAdmissionPolicy", "agentrt-required"]["spec"]["validations"]
    assert sorted(json.loads(rule["expression"].partition(" in ")[2])) == sorted(classes)


@no_runtime
def test_each_account_that_may_patch_nodes_is_held_to_its_own():
    made = render()
    accounts = [name for (kind, name), item in made.items()
                if kind == "ClusterRole" and any("patch" in rule["verbs"] for rule in item["rules"])]
    assert sorted(accounts) == ["agentrt", "agentrt-uninstall"]
    for name in accounts:
        policy = made["ValidatingAdmissionPolicyBinding", f"{name}-own-node"]["spec"]["policyName"]
        [condition] = made["ValidatingAdmissionPolicy", policy]["spec"]["matchConditions"]
        assert condition["expression"].endswith(f":{name}'")


@no_runtime
def test_privilege_and_the_token_go_only_where_they_are_needed():
    pod = render()["DaemonSet", "agentrt"]["spec"]["template"]["spec"]
    containers = pod["initContainers"] + pod["containers"]
    assert [each["name"] for each in containers if not each["securityContext"].get("privileged")] == ["audit"]
    assert pod["automountServiceAccountToken"] is False
    assert [each["name"] for each in containers
            if "account" in [mount["name"] for mount in each.get("volumeMounts", [])]] == ["install", "policy"]


@no_runtime
def test_a_policy_arrives_as_written_and_restarts_nothing(tmp):
    text = '\ufeff{\r\n\t"version": 1 // "é" <&> \\ {{ .Values }}\r\n}\n\n'
    (tmp / "policy.json").write_bytes(text.encode())
    plain, made = render(), render(f"--set-file=policy={tmp}/policy.json")
    assert made["ConfigMap", "agentrt-policy"]["data"] == {"policy.json": text}
    assert made["DaemonSet", "agentrt"] == plain["DaemonSet", "agentrt"]
    assert json.loads(plain["ConfigMap", "agentrt-policy"]["data"]["policy.json"]) == {"version": 1}


@no_runtime
def test_an_empty_policy_is_not_taken_for_the_built_in_one(tmp):
    """The hook then refuses it."""
    (tmp / "policy.json").touch()
    made = render(f"--set-file=policy={tmp}/policy.json")
    assert made["ConfigMap", "agentrt-check-policy"]["data"] == {"policy.json": ""}


def test_a_policy_as_yaml(tmp):
    (tmp / "values.yaml").write_text("policy: {version: 1, profiles: {big: {uid: 1000000, limits: {cpus: 0.5}}}}")
    made = render("-f", tmp / "values.yaml")
    (tmp / "policy.json").write_text(made["ConfigMap", "agentrt-policy"]["data"]["policy.json"])
    assert command.run([lane.BUILD / "agentrt", "policy", "check", tmp / "policy.json"]).ok().endswith("big")


@no_runtime
@pytest.mark.parametrize("value, words", [
    ("image=", "set image to"), ("engine.name=crio", "engine"), ("polcy=x", "polcy"),
    ("runtimeClasses.fast=kata", "runtimeClasses.fast: expected a tier"), ("runtimeClasses.a_b=native", "a_b")])
def test_mistakes_in_values(value, words):
    template(f"--set={value}").failed(words)


@no_runtime
def test_the_image_takes_only_the_archive(tmp):
    (tmp / "other.tar.gz").write_text("other")
    command.run([CHART.parent / "make-image", tmp / "other.tar.gz", "image:1", tmp / "image.tar"]).failed(
        "is not agentrt's self-contained archive")
    assert not (tmp / "image.tar").exists()


@no_runtime
def test_alerts():
    assert "SUCCESS" in command.run(["promtool", "test", "rules", lane.TESTS / "helm/alerts_test.yaml"]).ok()
    rule = render("--set=metrics.prometheusOperator=true")["PrometheusRule", "agentrt"]
    assert rule["spec"] == yaml.safe_load((CHART / "alerts.yaml").read_text())


def test_promtool_accepts_the_metrics_that_the_alerts_and_the_manual_name(tmp, rootfs_template):
    (tmp / "policy.json").write_text(json.dumps({"version": 1, "audit": {"path": f"{tmp}/audit.jsonl"}}))
    agentrt = Runtime(lane.BUILD / "agentrt", tmp)
    agentrt.flags = ["--policy", tmp / "policy.json"]
    agentrt.sh(Bundle(tmp, rootfs_template), "true")
    text = agentrt("metrics").out
    command.run(["promtool", "check", "metrics"], input=text).ok()

    names = set(re.findall(r"^# TYPE agentrt_(\w+)", text, re.MULTILINE))
    assert metrics.parse(text)["policy_valid"] == 1
    assert set(re.findall(r"agentrt_(\w+)", (CHART / "alerts.yaml").read_text())) <= names
    page = (lane.TESTS.parent / "docs/reference/metrics.md").read_text()
    assert set(re.findall(r"^\| `([a-z_]+)` \|", page, re.MULTILINE)) == names
