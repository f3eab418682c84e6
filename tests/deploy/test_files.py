"""The deployment files, by their own validators. No container is built or run."""

import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import kubernetes_validate
import pytest
import yaml

from tests.support.servers import REPOSITORY_ROOT
from unbait.service.config.loader import load_settings
from unbait.service.config.settings import Settings

DEPLOY = REPOSITORY_ROOT / "deploy"
SECRETS = {name: f"{name}-value" for name in ("ADMIN_KEY", "READ_KEY", "WRITE_KEY", "GRAFANA_PASSWORD")}


def run_command(*command, **variables):
    result = subprocess.run(command, capture_output=True, text=True, env=os.environ | variables)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout + result.stderr


def test_dockerfile_passes_hadolint_and_does_not_run_as_root(require_program):
    run_command(require_program("hadolint"), DEPLOY / "Dockerfile")
    last_stage = (DEPLOY / "Dockerfile").read_text().rpartition("\nFROM ")[2]
    assert re.search(r"^USER [1-9]", last_stage, re.MULTILINE)


def test_docker_context_includes_every_package():
    setuptools = tomllib.loads((REPOSITORY_ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]
    patterns = set((REPOSITORY_ROOT / ".dockerignore").read_text().split())
    assert {f"!{directory}" for directory in setuptools["package-dir"].values()} <= patterns


def test_compose_is_valid_listens_on_loopback_and_has_no_default_secret(require_program, monkeypatch):
    command = (
        require_program("docker-compose"),
        "--env-file",
        os.devnull,
        "-f",
        DEPLOY / "compose.yaml",
        "config",
    )
    services = yaml.safe_load(run_command(*command, **SECRETS))["services"]
    assert {port["host_ip"] for entry in services.values() for port in entry.get("ports", ())} == {
        "127.0.0.1"
    }
    mounts = [mount for entry in services.values() for mount in entry.get("volumes", ())]
    assert all(Path(mount["source"]).exists() for mount in mounts if mount["type"] == "bind")
    variables = services["unbait"]["environment"]
    assert {name.removeprefix("UNBAIT_").lower() for name in variables} <= Settings.model_fields.keys()
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert load_settings({}).has_keys
    for name in SECRETS:
        with pytest.raises(AssertionError, match=name):
            run_command(*command, **SECRETS | {name: ""})


def test_kubernetes_manifests_are_valid_and_consistent(require_program):
    objects = list(
        yaml.safe_load_all(run_command(require_program("kustomize"), "build", DEPLOY / "kubernetes"))
    )
    by_name = {(entry["kind"], entry["metadata"]["name"]): entry for entry in objects}
    for entry in objects:
        if not entry["apiVersion"].startswith("keda.sh/"):
            kubernetes_validate.validate(entry, kubernetes_validate.utils.latest_version(), strict=True)
    for role in ("api", "consumer", "trainer"):
        pod = by_name["Deployment", f"unbait-{role}"]["spec"]["template"]["spec"]
        [container] = pod["containers"]
        assert container["args"][-1] == role and pod["securityContext"]["runAsNonRoot"]
        assert {"startupProbe", "livenessProbe", "readinessProbe"} <= container.keys()
        assert ("ConfigMap", pod["volumes"][0]["configMap"]["name"]) in by_name
    scaling = by_name["ScaledObject", "unbait-consumer"]
    [trigger] = scaling["spec"]["triggers"]
    assert ("Deployment", scaling["spec"]["scaleTargetRef"]["name"]) in by_name
    assert ("TriggerAuthentication", trigger["authenticationRef"]["name"]) in by_name
    service, namespace = re.match(r"http://([\w-]+)\.([\w-]+)", trigger["metadata"]["url"]).groups()
    assert by_name["Service", service]["metadata"]["namespace"] == namespace
    assert load_settings({"config": str(DEPLOY / "kubernetes/unbait.toml")}).kafka


def test_systemd_unit_verifies_without_warnings(require_program, tmp_path):
    unit = (DEPLOY / "systemd/unbait.service").read_text()
    (file := tmp_path / "unbait.service").write_text(unit.replace("/opt/unbait", sys.prefix))
    assert "unbait.service" not in run_command(require_program("systemd-analyze"), "verify", file)


def test_every_alert_is_tested_and_documented(require_program):
    directory, promtool = DEPLOY / "prometheus", require_program("promtool")
    run_command(promtool, "check", "config", "--syntax-only", directory / "prometheus.yml")
    run_command(promtool, "test", "rules", directory / "alerts_test.yml")
    alerts = set(re.findall(r"alert: (\w+)", (directory / "alerts.yml").read_text()))
    assert alerts == set(re.findall(r'alertname="(\w+)"', (directory / "alerts_test.yml").read_text()))
    assert alerts == set(re.findall(r"`(Unbait\w+)`", (REPOSITORY_ROOT / "docs/deploy.md").read_text()))
