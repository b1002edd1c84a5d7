"""`queuelag init`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from .. import arguments
from ..errors import UsageError


def command(
    folder: Annotated[Path, typer.Argument(help="Your project.")] = Path(),
    broker: Annotated[str, typer.Option(help="The broker of the starter test: rabbitmq or kafka.")] = "rabbitmq",
    locustfile: Annotated[bool, typer.Option("--locustfile", help="Also write locustfiles/steady.py.")] = False,
    compose: Annotated[bool, typer.Option("--compose", help="Also write compose/, and the locustfile.")] = False,
) -> None:
    """Write a starter test and a small consumer for it. A file that exists is left as it is."""
    from . import starter

    broker = arguments.choice("--broker", broker, ("rabbitmq", "kafka"))
    files = starter.starter_test(broker, "tests/" if (folder / "tests").is_dir() else "")
    if locustfile or compose:
        files |= starter.locustfile()
    if compose:
        files |= starter.compose_folder()
    for name, content in files.items():
        path = folder / name
        try:
            if os.path.lexists(path):
                print(f"kept   {path}")
                continue
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("xb") as file:
                file.write(content)
        except OSError as error:
            raise UsageError(f"cannot write {path}: {error.strerror}") from None
        print(f"wrote  {path}")
    print("Next: `queuelag doctor`, then `pytest`. Keep .queuelag, where the reports go, out of version control.")
