"""How a program learns where its queue is: by variables, arguments and files."""

import sys

import pytest

from pytest_queuelag import Command, Container, UsageError
from pytest_queuelag.consumers.configuration import Readdress, Variables, checked_volumes, read_env_file
from pytest_queuelag.runtime.processes.program import ProcessProgram

PARTS = [f"QUEUELAG_{name}" for name in ("HOST", "PORT", "USER", "PASSWORD", "VHOST")]
RELAY = Readdress(ports={41000: 52000, 41001: 52001})


@pytest.mark.parametrize(
    ("url", "parts"),
    [
        ("amqp://shop:p%40ss@127.0.0.1:41000/%2F", ["127.0.0.1", "52000", "shop", "p@ss", "/"]),
        ("amqps://mq.example/orders?cacertfile=ca.pem", ["mq.example", "5671", "guest", "guest", "orders"]),
        ("kafka://127.0.0.1:41001,127.0.0.1:41000", ["127.0.0.1", "52001", "", "", ""]),
        ("redis://:secret@[::1]/3", ["::1", "6379", "", "secret", ""]),
    ],
)
def test_the_parts_of_the_url_are_variables_and_lead_to_the_relay(url, parts):
    ours = Variables({"QUEUELAG_URL": url}, RELAY).ours
    assert [ours[name] for name in PARTS] == parts


def test_a_container_gets_the_relays_host_and_port():
    variables = Variables({"QUEUELAG_URL": "amqp://127.0.0.1:41000"}, Readdress("relayhost", {41000: 52000}))
    assert variables.expand("${QUEUELAG_HOST} ${QUEUELAG_PORT} port=41000") == "relayhost 52000 port=41000"


@pytest.mark.parametrize("text", ["41000", "--port=41000", "a: 1\nport: 41000\n", '"Port": "41000"', "localhost:41000"])
def test_a_nodes_port_that_the_test_wrote_itself_becomes_the_relays(text):
    assert RELAY(text) == text.replace("41000", "52000").replace("localhost", "127.0.0.1")


@pytest.mark.parametrize("text", ["410001", "timeout=41000", "41000.5", "db.example:41000", "port: 5432"])
def test_other_numbers_stay(text):
    assert RELAY(text) == text


def test_only_our_variables_are_expanded_and_not_in_a_shells_script():
    url = "amqps://mq.example/?certfile=a&keyfile=b"
    variables = Variables({"QUEUELAG_URL": url})
    words = ["rq", "--url=${QUEUELAG_URL}", "${HOME}", "$QUEUELAG_URL"]
    assert variables.expand_arguments(words) == ["rq", f"--url={url}", "${HOME}", "$QUEUELAG_URL"]
    script = ["/bin/sh", "-ec", "worker ${QUEUELAG_URL}", "${QUEUELAG_PORT}"]
    assert variables.expand_arguments(script) == [*script[:3], "5671"]


def output_of(code, cwd, files, *words, **env):
    program = ProcessProgram([sys.executable, "-c", f"import os, sys; {code}", *words], env, cwd, files=files)
    try:
        return b"".join(program.output()).decode().split()
    finally:
        program.remove()


def test_a_file_that_an_argument_or_a_variable_names_is_given_by_its_path(tmp_path):
    code = "print(open(sys.argv[1][9:]).read(), open(os.environ['B']).read(), sys.argv[2], os.getcwd())"
    printed = output_of(code, tmp_path, {"a.yml": "one", "b.yml": "two"}, "--config=a.yml", "data.yml", B="./b.yml")
    assert printed == ["one", "two", "data.yml", str(tmp_path)]
    assert not list(tmp_path.iterdir())


def test_any_other_file_is_in_the_working_folder_and_the_users_own_is_left_alone(tmp_path):
    (config := tmp_path / "config").mkdir()
    (config / "app.yml").write_text("production")
    (config / "log.yml").write_text("quiet")
    code = "print(open('config/app.yml').read(), open('config/log.yml').read())"
    assert output_of(code, tmp_path, {"config/app.yml": "test"}) == ["test", "quiet"]
    assert {path.name: path.read_text() for path in config.iterdir()} == {"app.yml": "production", "log.yml": "quiet"}


@pytest.mark.parametrize("files", [{"/etc/app.yml": ""}, {"../app.yml": ""}, {"app.yml": 3}, ["app.yml"]])
def test_files_that_cannot_be_written_are_refused(files):
    with pytest.raises(UsageError, match=r"files|template"):
        Command("worker", files=files)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_of_variables_as_people_save_it(tmp_path, monkeypatch, encoding):
    monkeypatch.setenv("INHERITED", "yes")
    lines = ["A=1", "", "# the broker", "export B = 'x y'", "URL=${QUEUELAG_URL} # ours", "INHERITED", "UNSET", "E="]
    (path := tmp_path / ".env").write_text("\r\n".join(lines), encoding, newline="")
    assert read_env_file(path) == {"A": "1", "B": "x y", "URL": "${QUEUELAG_URL}", "INHERITED": "yes", "E": ""}


def test_a_bad_line_is_named_by_its_number_and_not_quoted(tmp_path):
    (path := tmp_path / ".env").write_text("A=1\n\nPASSWORD: hunter2\n")
    with pytest.raises(UsageError, match="line 3 ") as raised:
        Container("worker", env_file=path)
    assert "hunter2" not in str(raised.value)


def test_volumes_are_absolute_and_must_exist(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert checked_volumes({".": "/app:ro"}) == checked_volumes([".:/app:ro"]) == [f"{tmp_path}:/app:ro"]
    for mount in ("missing:/app", ".", ".:app"):
        with pytest.raises(UsageError, match="volumes"):
            checked_volumes([mount])
