import re
from pathlib import Path

import pytest

from pipeline.errors import Refusal
from pipeline.settings import Settings
from tests.support.settings import setting_names

DOCS = Path(__file__).parents[2] / "docs"
JSON = {"format": "json", "numbers": ["x"]}


def test_the_manual_has_every_setting_and_no_other():
    listed = set()
    for section in (DOCS / "settings.md").read_text().split("\n## ")[1:]:
        heading, body = section.split("\n", 1)
        tables = [f"{table}." for table in re.findall(r"`\[(.+?)\]`", heading)] or [""]
        names = re.findall(r"^\| `(\w+)` \|", body, re.MULTILINE)
        listed |= {table + name for table in tables for name in names}
    assert listed == set(setting_names())


def test_variables_override_the_file_at_any_depth(tmp_path, monkeypatch):
    (path := tmp_path / "s.toml").write_bytes(
        b'\xef\xbb\xbf[mapping.features]\r\nformat = "json"\r\ncategories = {"Line" = ["A"]}\r\n'
    )
    monkeypatch.setenv("WEAKSTREAM_MAPPING__FEATURES__ID", "Serial")
    monkeypatch.setenv("WEAKSTREAM_MAPPING__FEATURES__NUMBERS", '["Heat"]')
    monkeypatch.setenv("WEAKSTREAM_KAFKA__USERNAME", "007")
    monkeypatch.setenv("WEAKSTREAM_KAFKA__PASSWORD", '["s3cret"]')
    settings = Settings.load(path)
    assert settings.mapping.features.id == "Serial"
    assert settings.features.names == ["Heat", "Line=A"]
    assert (settings.kafka.protocol, settings.kafka.secret()) == ("SASL_SSL", '["s3cret"]')
    assert "s3cret" not in repr(settings) + settings.model_dump_json()
    assert Settings.of(**settings.model_dump()).model_dump() == settings.model_dump()


def test_only_the_items_of_a_lone_array_may_be_renamed():
    names, array = {"names": ["a", "b"]}, {"format": "json", "arrays": {"v": 2}}
    assert Settings.of(features=names, mapping={"features": array}).features.names == ["a", "b"]
    with pytest.raises(Refusal, match=r"remove features\.names"):
        Settings.of(features=names, mapping={"features": JSON | {"numbers": ["x", "y"]}})


def columns(*given):
    return {"mapping": {"features": {"format": "json", "columns": list(given)}}}


@pytest.mark.parametrize(
    ("sections", "cause"),
    [
        ({"mapping": {"features": {"format": "json"}}}, "it has no columns"),
        ({"mapping": {"features": JSON | {"numbers": ["x", "x"]}}}, "listed twice"),
        ({"mapping": {"features": JSON | {"id": "a..b"}}}, "mapping.features.id: 'a..b' is not"),
        ({"mapping": {"features": JSON | {"id": "$offset"}}}, "is none of $value"),
        ({"mapping": {"features": JSON | {"time_zone": "Mars"}}}, "is not a zone"),
        (columns({"name": "x", "kind": "poem"}), "'x': kind is 'poem', not one of "),
        (columns({"name": "x", "width": 2}), "'x': a number has no setting 'width'"),
        (columns({"name": "x", "kind": "vector"}), "'x': a vector needs the setting 'width'"),
        (columns({"name": "x", "kind": "vector", "width": 10**9}), "not 1 to 65,536"),
        (columns({"name": "x", "kind": "category", "values": ["a", "a "]}), "listed twice"),
        (columns({"kind": "number"}), "needs the setting 'name'"),
        (columns({"name": "a..b", "kind": "text"}), "'a..b' is not a field"),
        (columns(*[{"name": "x", "kind": "text"}] * 2), "listed twice"),
        ({"learner": {"kind": "tree"}}, "learner.kind: 'tree' is not one of parsnet, mpart"),
        ({"mapping": {"answers": JSON}}, "mapping.answers: there is no such setting"),
        ({"mapping": {"features": JSON}, "features": {"count": 2}}, "makes 1 features, not 2"),
        ({"registry": {"url": "https://me:s3cret@host"}}, "use registry.username"),
        ({"registry": {"url": "host:8081"}}, "must start with http"),
        ({"kafka": {"password": "s3cret"}}, "a password needs a username"),
        ({"kafka": {"pasword": "s3cret"}}, "kafka.pasword: there is no such setting"),
        ({"kafka": {"cert_file": "me.pem"}}, "cert_file and key_file go together"),
    ],
)
def test_a_wrong_setting_is_named_and_no_secret_is_shown(sections, cause):
    with pytest.raises(Refusal, match=re.escape(cause)) as refusal:
        Settings.of(**sections)
    assert "s3cret" not in str(refusal.value)
