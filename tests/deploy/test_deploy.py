"""No container runs here: the files meet their own linters, and what they name must exist.

`.ci/tools` installs the linters.
"""

import json
import os
import re
import shutil
from importlib.metadata import version
from pathlib import Path

import pytest
import yaml
from prometheus_client import generate_latest

from pipeline.cli import main
from pipeline.process import GRACE_SECONDS
from pipeline.runtime.reporter import Reporter
from pipeline.settings import Settings
from pipeline.web import guard
from pipeline.web.monitor import advice
from pipeline.web.monitor.history import History
from pipeline.web.monitor.prometheus import Exposition
from pipeline.web.monitor.view import READ, view
from schemas import AvroCodec, Record
from tests.support import programs
from tests.support.programs import ROOT
from tests.support.settings import setting_names

DEPLOY = ROOT / "deploy"
DASHBOARD, ALERTS = DEPLOY / "monitoring/dashboard.json", DEPLOY / "monitoring/alerts.yaml"
WEB = Settings.of().web


@pytest.fixture(scope="module")
def run(needs):
    def output(program, *words, **variables):
        needs(program)
        return programs.run(program, *words, env=os.environ | variables).stdout

    return output


@pytest.fixture(scope="module")
def services(run):
    words = "--file", DEPLOY / "compose/compose.yaml", "config", "--format", "json"
    return json.loads(run("docker-compose", *words, WEAKSTREAM_WEB__TOKEN="token"))["services"]


@pytest.fixture(scope="module")
def manifests(run):
    return run("kustomize", "build", DEPLOY / "kubernetes")


def test_the_dockerfile_and_the_scripts_pass_their_linters(run):
    run("hadolint", DEPLOY / "Dockerfile")
    run("shellcheck", "--severity=warning", DEPLOY / "local-kafka", *(ROOT / ".ci").iterdir())
    assert re.search(r"^USER [1-9]\d*$", (DEPLOY / "Dockerfile").read_text(), re.MULTILINE)


def test_the_stack_is_whole_and_published_on_loopback_only(services):
    ours = {name: service for name, service in services.items() if "build" in service}
    assert services.keys() - ours.keys() == {"kafka", "registry", "prometheus", "grafana"}
    assert [service["command"] for service in ours.values()] == [["annotate"], ["run"], ["run"]]
    assert {"annotate", "run"} <= set(main.list_commands(None))
    for service in services.values():
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", ()))
        mounted = (v["source"] for v in service.get("volumes", ()) if v["type"] == "bind")
        assert all(Path(source).is_file() for source in mounted)
    assert ours["worker-1"]["ports"][0]["target"] == WEB.port
    assert ours["desk"]["ports"][0]["target"] == WEB.desk_port
    bootstrap = Settings.load(DEPLOY / "compose/weakstream.toml").kafka.bootstrap
    assert f"://{bootstrap}" in services["kafka"]["environment"]["KAFKA_ADVERTISED_LISTENERS"]


def test_the_stack_has_the_kafka_that_the_tests_run_on(services):
    [tested] = re.findall(r"KAFKA_VERSION:-([\d.]+)", (DEPLOY / "local-kafka").read_text())
    assert services["kafka"]["image"] == f"apache/kafka:{tested}"


def test_the_manifests_fit_the_kubernetes_schemas(run, manifests, tmp_path):
    (tmp_path / "all.yaml").write_text(manifests)
    report = run("kubernetes-validate", "--strict", tmp_path / "all.yaml")
    assert report.count("passed for resource") == manifests.count("\nkind: ") == 6


def test_pods_have_probes_and_time_to_stop(manifests):
    found = [m for m in yaml.safe_load_all(manifests) if m["kind"] == "Deployment"]
    ports = {}
    for pod in (deployment["spec"]["template"]["spec"] for deployment in found):
        [container] = pod["containers"]
        assert pod["terminationGracePeriodSeconds"] > GRACE_SECONDS
        assert pod["securityContext"]["runAsNonRoot"]
        assert {"startupProbe", "livenessProbe", "readinessProbe"} <= container.keys()
        asked = (part["httpGet"] for part in container.values() if "httpGet" in part)
        assert all(request["path"] in guard.PUBLIC for request in asked)  # a probe has no token
        assert container["image"].endswith(f"/weakstream:{version('weakstream')}")
        assert pod["volumes"][0]["configMap"]["name"].startswith("weakstream-")
        ports[container["args"][0]] = container["ports"][0]["containerPort"]
    assert ports == {"run": WEB.port, "annotate": WEB.desk_port}
    assert Settings.load(DEPLOY / "kubernetes/weakstream.toml").name == "weakstream"


def test_every_variable_is_a_setting():
    known = {"WEAKSTREAM_" + name.upper().replace(".", "__") for name in setting_names()}
    texts = "".join(path.read_text() for path in DEPLOY.rglob("*") if path.is_file())
    named = set(re.findall(r"WEAKSTREAM_\w+", texts)) - {"WEAKSTREAM_CONFIG"}
    assert named and named <= known


def test_every_metric_and_label_exists():
    figures = view(Settings.of(), History(AvroCodec(Record.METRIC)), 0)
    served = Exposition("name", Reporter("worker"), figures)
    labels = {
        family.name + "_total" * (family.type == "counter"): {"instance", *family._labelnames}
        for family in served.collect()
    }
    panels = json.loads(DASHBOARD.read_text())["panels"]
    [group] = yaml.safe_load(ALERTS.read_text())["groups"]
    queries = [part["expr"] for part in group["rules"] + [t for p in panels for t in p["targets"]]]
    for query in queries:
        names = re.findall(r"weakstream_\w+", query)
        grouped = re.findall(r"\w+", " ".join(re.findall(r"by \((.*?)\)", query)))
        matched = dict(re.findall(r'(\w+)=~?"(.*?)"', query))
        assert names and set(names) <= labels.keys(), query
        assert all({*grouped, *matched} <= labels[name] for name in names), query
        for label, known in {"kind": advice.KINDS, "role": READ}.items():
            assert label not in matched or set(matched[label].split("|")) <= set(known), query


def test_every_problem_has_an_alert():
    matched = re.findall(r'weakstream_problem\{kind=~?"(.*?)"', ALERTS.read_text())
    assert set("|".join(matched).split("|")) == set(advice.KINDS)


def test_promtool_has_no_objection_to_the_metrics(needs):
    needs("promtool")
    figures = view(Settings.of(), History(AvroCodec(Record.METRIC)), 0)
    figures["workers"] = [{"name": "worker", "latency_median_ms": 5, "latency_p99_ms": 9}]
    text = generate_latest(Exposition("name", Reporter("worker"), figures)).decode()
    assert 'percentile="99"' in text
    programs.run("promtool", "check", "metrics", input=text)


def test_prometheus_takes_its_settings_and_the_alerts_fire_when_they_should(run, tmp_path):
    shutil.copy(ALERTS, tmp_path)
    (tmp_path / "token").write_text("token")
    text = (DEPLOY / "compose/prometheus.yaml").read_text()
    (tmp_path / "prometheus.yaml").write_text(text.replace("/run/secrets", str(tmp_path)))
    run("promtool", "check", "config", tmp_path / "prometheus.yaml")
    run("promtool", "test", "rules", Path(__file__).with_name("alerts.test.yaml"))


def test_the_dashboards_queries_parse_and_its_panels_do_not_overlap(run, tmp_path):
    panels = json.loads(DASHBOARD.read_text())["panels"]
    queries = [target["expr"] for panel in panels for target in panel["targets"]]
    rules = [
        {"record": f"panel:{n}", "expr": query.replace("$__rate_interval", "1m")}
        for n, query in enumerate(queries)
    ]
    (tmp_path / "rules.yaml").write_text(json.dumps({"groups": [{"name": "all", "rules": rules}]}))
    run("promtool", "check", "rules", tmp_path / "rules.yaml")
    cells = [
        (box["x"] + x, box["y"] + y)
        for box in (panel["gridPos"] for panel in panels)
        for x in range(box["w"])
        for y in range(box["h"])
    ]
    assert len(set(cells)) == len(cells) and max(cells)[0] < 24
