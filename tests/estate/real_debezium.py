"""Real Debezium on PostgreSQL, from `init` to a model. It is slow, so `make soak` runs it."""

import os
import shutil
import subprocess
import tomllib
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from tests.support import maven, programs
from tests.support.broker import QUICK_JAVA, free_port
from tests.support.deployment import eventually

CONNECT = (
    "org.apache.kafka:connect-runtime:4.4.0",
    "io.debezium:debezium-connector-postgres:3.7.1.Final",
    "org.slf4j:slf4j-simple:1.7.36",
)
TABLE = """create table {0} (
    id int primary key, amount numeric(9, 2), ratio numeric, shop text, tags text[],
    placed_at timestamp default now(), status text default 'pending', settled_at timestamptz)"""
INSERT = """insert into {0} (id, amount, ratio, shop, tags)
    select n, n * 37 % 1000 + 0.25, n % 7 / 4.0, 'shop ' || n % 3, array['a', 'b' || n % 2]
    from generate_series({1}, {2}) n"""
SETTLE = """update {0} set settled_at = now(),
    status = case when amount > 700 then 'fraud' else 'paid' end where status = 'pending'"""


@pytest.fixture(scope="module")
def postgres():
    """Its port. Debian's package keeps the server's programs off the PATH."""
    folders = sorted(Path("/usr/lib/postgresql").glob("*/bin"))
    assert folders, "this test needs Debian's postgresql"
    user = {"user": "postgres"} if os.geteuid() == 0 else {}  # it refuses to run as root
    with TemporaryDirectory() as data:
        if user:
            shutil.chown(data, "postgres")
        control = folders[-1] / "pg_ctl", "--pgdata", data
        programs.run(*control, "init", "-o", "--auth=trust --username=postgres", cwd=data, **user)
        port = free_port(above=free_port() + 12)
        options = f"-p {port} -h 127.0.0.1 -k {data} -c wal_level=logical"
        programs.run(*control, "start", "-o", options, "-l", f"{data}/log", cwd=data, **user)
        yield port
        programs.run(*control, "stop", "--mode=immediate", cwd=data, **user)


@pytest.mark.parametrize("schemas", ["true", "false"])
def test_a_tables_changes_teach_a_model(deploy, postgres, tmp_path, schemas):
    pipeline = deploy()
    table, topic = pipeline.name, f"shop.public.{pipeline.name}"

    def sql(statement, *values):
        where = "-h", "127.0.0.1", "-p", str(postgres), "-U", "postgres"
        programs.run("psql", *where, "-c", statement.format(table, *values))

    worker = {
        "bootstrap.servers": pipeline.broker.bootstrap,
        "listeners": f"http://127.0.0.1:{free_port(above=postgres)}",
        "offset.storage.file.filename": tmp_path / "offsets",
        "plugin.discovery": "service_load",
    }
    for part in ("key", "value"):
        worker[f"{part}.converter"] = "org.apache.kafka.connect.json.JsonConverter"
        worker[f"{part}.converter.schemas.enable"] = schemas
    connector = {
        "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
        "database.hostname": "127.0.0.1",
        "database.port": postgres,
        "plugin.name": "pgoutput",
        "topic.prefix": "shop",
        "table.include.list": f"public.{table}",
        **dict.fromkeys(("database.user", "database.dbname"), "postgres"),
        **dict.fromkeys(("name", "slot.name"), table),
    }
    files = {tmp_path / "worker.properties": worker, tmp_path / "connector.properties": connector}
    for file, values in files.items():
        file.write_text("".join(f"{key}={value}\n" for key, value in values.items()))

    sql(TABLE)
    sql(INSERT, 1, 100)
    pipeline.configure(topics={"features": topic})
    del pipeline.sections["topics"]["labels"]
    pipeline.configure()
    with ExitStack() as stack:
        log = stack.enter_context((tmp_path / "connect.log").open("w"))
        command = ["java", "-cp", f"{maven.jars('debezium-3.7.1', *CONNECT)}/*"]
        command += ["org.apache.kafka.connect.cli.ConnectStandalone", *files]
        connect = subprocess.Popen(command, stdout=log, stderr=log, env=os.environ | QUICK_JAVA)
        stack.callback(lambda: (connect.kill(), connect.wait()))
        eventually(lambda: len(pipeline.messages("features")) == 100, 120)
        for start in range(101, 1001, 100):
            sql(SETTLE)
            sql(INSERT, start, start + 99)
        sql("delete from {0} where id <= 10")
        eventually(lambda: len(pipeline.messages("features")) == 1000 + 900 + 2 * 10)

    drafted = pipeline.command("init", "-o", "-")
    assert drafted.returncode == 0, drafted.stderr
    print(drafted.stdout)
    settings = tomllib.loads(drafted.stdout)
    pipeline.configure(topics=settings["topics"], mapping=settings["mapping"])
    assert pipeline.command("check").returncode == 0
    pipeline.start()
    eventually(lambda: pipeline.figures("join").get("labels_joined") == 900, 180)
    predictions = sorted(pipeline.read("predictions"), key=lambda p: int(p["id"]))
    assert [int(p["id"]) for p in predictions] == list(range(1, 1001))
    assert not pipeline.messages("dead_letters")
    right = [(p["label"] == "fraud") == (int(p["id"]) * 37 % 1000 >= 700) for p in predictions]
    assert sum(right[-200:]) > 180
