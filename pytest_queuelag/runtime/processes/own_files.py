"""Gives a local process files of its own, without writing to the user's folder."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path


def with_own_files(
    files: Mapping[str, str], folder: Path, argv: Sequence[str], env: Mapping[str, str], cwd: Path
) -> tuple[list[str], dict[str, str], Path]:
    """Writes the files into `folder`, and returns the arguments, variables and working folder that lead to them.

    Where an argument or a variable names a file, its path takes the name's place. The program looks for any other file
    in its working folder. That is then `folder`, which gets links to all else that `cwd` has.
    """
    for name, text in files.items():
        (folder / name).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")
    mention = re.compile(rf"(?<![^=:,@])(?:\./)?({'|'.join(map(re.escape, files))})(?![^,])")

    def with_paths(text: str) -> str:
        return mention.sub(lambda found: str(folder / found[1]), text)

    if {name for text in (*argv, *env.values()) for name in mention.findall(text)} != set(files):
        _link_the_rest(cwd.absolute(), folder)
        cwd = folder
    return list(map(with_paths, argv)), {name: with_paths(text) for name, text in env.items()}, cwd


def _link_the_rest(source: Path, folder: Path) -> None:
    for entry in source.iterdir():
        if not (ours := folder / entry.name).exists():
            ours.symlink_to(entry)
        elif ours.is_dir() and entry.is_dir():
            _link_the_rest(entry, ours)
