"""The names of programs and functions in a recording show no secret."""

import functools
import shlex
from types import SimpleNamespace

import pytest

from pytest_queuelag import Command, Container
from pytest_queuelag.compose.service import ComposeService
from pytest_queuelag.consumers.naming import function_name, shown_command


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("celery -A shop worker -c 3 --pool=threads -Q mail,sms", None),
        ("gunicorn shop.wsgi --preload --threads 4 --bind 127.0.0.1:${PORT}", None),
        ("python -m shop.worker --url ${QUEUELAG_URL}", None),
        ("bundle exec sidekiq -r jobs.rb", None),
        ("/home/ada/.venv/bin/python /home/ada/shop/worker.py", "python worker.py"),
        ("java -Xmx1g -Dpassword=hunter -jar /home/ada/app.jar", "java … -jar app.jar"),
        ("worker --config /home/ada/app.yml --data=/home/ada", "worker --config … --data=…"),
        ("worker amqp://ada:hunter@host/ https://hooks.example.com/hunter/run.js", "worker …"),
        ("worker ada hunter 123456", "worker …"),
        ("worker --password 123 --token=456 --api-key worker -p 789", "worker --password … --token=… --api-key … -p …"),
        ("worker --password --hunter --secret hunter.py", "worker --password … --secret …"),
        ("worker -phunter --unheard-of hunter --other=hunter", "worker … --unheard-of … --other=…"),
        ("env KEY=hunter OTHER=hunter.py python worker.py", "env … python worker.py"),
        ("KEY=a/hunter worker", "… worker"),
        ("sh -c 'login hunter; python worker.py'", "sh -c …"),
        ("bash -ec 'worker hunter ./run.py'", "bash …"),
        ("python -c 'hunter.py'", "python -c …"),
        ("worker" + " 1" * 100, "worker" + " 1" * 23 + " …"),
    ],
)
def test_a_command_keeps_only_the_words_that_are_known_to_be_harmless(command, expected):
    assert shown_command(shlex.split(command)) == (expected or command)


def test_the_values_of_variables_are_hidden_where_a_name_would_be_shown(tmp_path):
    (variables := tmp_path / ".env").write_text("A=hunter\n")
    command = "celery -A hunter --queues=hunter -c 1"
    programs = Command(command, env={"A": "hunter", "B": 1}), Container("shop:2", command=command, env_file=variables)
    shown = "celery -A … --queues=… -c 1"
    assert [(each.setup.name, each.setup.command) for each in programs] == [("", shown), ("shop:2", shown)]


def test_a_compose_service_is_named_without_the_files_secrets():
    definition = {
        "command": shlex.split("celery -A hunter -Q swordfish worker"),
        "environment": {"A": "hunter", "B": None},
    }
    copies = SimpleNamespace(name="worker", definition=definition, project=SimpleNamespace(passwords={"swordfish"}))
    setup = ComposeService(copies, 1, None, None, None, observe=True, traces=False, profile=True).setup
    assert (setup.name, setup.command) == ("worker", "celery -A … -Q … worker")


def test_a_function_is_named_without_its_arguments():
    class Client:
        def __call__(self): ...

    anonymous = eval(compile("\nlambda: 1", "/home/ada/test_shop.py", "eval"))
    names = map(function_name, (functools.partial(print, "hunter"), Client(), anonymous))
    assert list(names) == ["print()", "Client()", "the lambda at test_shop.py:2"]
