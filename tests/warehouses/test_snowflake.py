"""The real connector, against fakesnow's server."""

import os
import re
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
import snowflake.connector
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

import gramloom
from gramloom.publish.job_file import JobFile
from gramloom.storage.locations import Location
from gramloom.warehouses import snowflake as ours  # Which switches the connector's probes off.
from tests.servers import free_port
from tests.warehouses.contract import check_a_table_made_meanwhile_is_kept, check_loading
from tests.warehouses.neighbours import check_neighbours, check_one_transaction_refills_both
from tests.warehouses.snowflake_server import PASSWORD, snowflake_server

pytestmark = pytest.mark.filterwarnings("ignore:Arrow output on a DB-API result")  # fakesnow's.

PASSPHRASE = "open&sesame+1 %"


@pytest.fixture(scope="module")
def key():
    return rsa.generate_private_key(65537, 2048)


@pytest.fixture(scope="module")
def server(key):
    with snowflake_server(key.public_key()) as state:
        yield state


@pytest.fixture(autouse=True)
def within_fakesnows_means(monkeypatch):
    """fakesnow lacks the VECTOR type, COPY into a temporary table, and views among its tables."""
    tables_and_views = (
        "(SELECT table_schema, table_name, table_type, comment FROM information_schema.tables "
        "UNION ALL SELECT table_schema, table_name, 'VIEW', NULL FROM information_schema.views)"
    )

    def rewritten(self, statement, *values, real=ours.Snowflake._sql):
        statement = statement.replace("TEMPORARY TABLE", "TABLE")
        statement = statement.replace("information_schema.tables", tables_and_views)
        return real(self, re.sub(r"::VECTOR\(FLOAT, [58]\)", "", statement), *values)

    monkeypatch.setattr(ours.Snowflake, "_sql", rewritten)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")


def address(port, login=f"me:{PASSWORD}"):
    options = f"host=127.0.0.1&port={port}&protocol=http&retry_max_attempts=1"
    return f"snowflake://{login}@account/db/data?warehouse=small&{options}"


def test_loading(server, models, shop_models):
    url = address(server.port)
    with closing(snowflake.connector.connect(**ours._options(url, None))) as connection:

        def sql(query):
            return connection.cursor().execute(query).fetchall()

        check_loading(url, sql, models, "vectors", "vectors")
        check_a_table_made_meanwhile_is_kept(url, sql, models)
        check_neighbours(url, sql, shop_models)
        check_one_transaction_refills_both(url, shop_models, ours.Snowflake)


@pytest.mark.parametrize("option", ["private_key_file=key.p8", "private_key=${KEY}"])
def test_a_key_pair_logs_in_from_a_job_file(server, key, models, write, monkeypatch, option):
    encryption = serialization.BestAvailableEncryption(PASSPHRASE.encode())
    pem = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, encryption
    )
    write(pem, "my job/key.p8").chmod(0o600)
    url = address(server.port, "me") + f"&{option}&private_key_password=${{PHRASE}}"
    text = f'inputs = "i"\nout = "o"\n[[warehouses]]\ntable = "t"\nurl = "{url}"'
    job = JobFile.read(Location.of(write(text, "my job/job.toml")))
    monkeypatch.setenv("KEY", pem.decode())
    monkeypatch.setenv("PHRASE", PASSPHRASE)
    assert gramloom.load(models[0], job.url(job.warehouses[0]), table="by_key").rows
    assert server.logins[-1]["AUTHENTICATOR"] == "SNOWFLAKE_JWT"
    monkeypatch.setenv("PHRASE", "not-the-phrase")
    with pytest.raises(gramloom.SettingsError, match="private key"):
        gramloom.load(models[0], job.url(job.warehouses[0]), table="by_key")


@pytest.mark.parametrize(("status", "code"), [(502, 75), (503, 75), (429, 75), (403, 2), (404, 2)])
def test_only_a_passing_failure_at_login_is_worth_retrying(
    cli, server, models, monkeypatch, status, code
):
    monkeypatch.setattr(server, "outage", status)
    result = cli("load", models[0].location, address(server.port), "--table=t")
    assert (result.code, str(status) in result.err) == (code, True)


def test_an_unreachable_server_is_worth_retrying_and_a_bad_login_is_not(cli, server, models):
    assert cli("load", models[0].location, address(free_port()), "--table=t").code == 75
    for login in ("me:hunter3-wrong", "me:hunter3[", "me:hunter3/wrong"):
        result = cli("load", models[0].location, address(server.port, login), "--table=t")
        assert (result.code, "hunter3" in result.err) == (2, False)


def test_the_connector_talks_to_the_server_and_to_nothing_else(server, tmp_path):
    """Its probes would run in the background, so the session lasts for a few statements."""
    guard, log = tmp_path / "guard.so", tmp_path / "sockets"
    source = Path(__file__).with_name("loopback_only.c")
    subprocess.run(["cc", "-shared", "-fPIC", "-o", guard, source, "-ldl"], check=True)
    script = (
        "import sys, types\n"
        "from gramloom.warehouses.snowflake import connect\n"
        "settings = types.SimpleNamespace(name='t', namespace=None)\n"
        "with connect(sys.argv[1], settings) as warehouse:\n"
        "    for _ in range(5): warehouse.existing(settings)"
    )
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("SNOWFLAKE_") and not name.lower().endswith("_proxy")
    }
    environment |= {"LD_PRELOAD": str(guard), "SOCKET_LOG": str(log)}
    command = [sys.executable, "-c", script, address(server.port)]
    server.telemetry.clear()
    subprocess.run(command, env=environment, check=True)
    assert set(log.read_text().split()) == {"127.0.0.1"}
    reports = [each for each in server.telemetry if each["type"] == "platform_detection_status"]
    assert [report["value"] for report in reports] == [["disabled"]]
