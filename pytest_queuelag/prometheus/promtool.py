"""Runs the real promtool: to check a rules file, and to evaluate rules over series."""

import json
import math
import re
import shutil
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from ..errors import HarnessError, UsageError

TIMEOUT = 300.0

Question = tuple[int, str]  # the number of a step, and an expression with one value or none


class Promtool:
    def __init__(self) -> None:
        if not (program := shutil.which("promtool")):
            raise UsageError("alert checks need promtool on the PATH. It comes with Prometheus (apt install promtool)")
        self._program = str(Path(program).absolute())

    def check_rules(self, rules: str) -> str | None:
        """What is wrong with the text of a rules file, or None if it is valid."""
        done = self._run(["check", "rules", "rules.yml"], {"rules.yml": rules})
        return _problem(done) if done.returncode else None

    def ask(
        self,
        questions: Sequence[Question],
        rules: Sequence[Mapping[str, object]],
        series: Mapping[str, Sequence[float]],
        step_ms: int,
    ) -> list[float]:
        """Answers each question, with 0 for no value. A series has a value or NaN at each step, when the rules run.

        promtool only compares. So each test expects nothing, and its failure says what there was.
        """
        test = {
            "interval": f"{step_ms}ms",
            "input_series": [
                {"series": name, "values": " ".join("stale" if math.isnan(v) else f"{v:.15g}" for v in values)}
                for name, values in series.items()
            ],
            "promql_expr_test": [
                {"expr": f"sum({expression}) or vector(0)", "eval_time": f"{step * step_ms}ms"}
                for step, expression in questions
            ],
        }
        files = {
            "rules.yml": _yaml({"groups": [{"name": "rules", "rules": list(rules)}]}),
            "test.yml": _yaml({"rule_files": ["rules.yml"], "evaluation_interval": f"{step_ms}ms", "tests": [test]}),
        }
        done = self._run(["test", "rules", "test.yml"], files)
        answers = re.findall(r"^\s*got: ?\{\} (\S+)$", done.stdout, re.MULTILINE)
        if len(answers) != len(questions):
            raise HarnessError(f"promtool could not evaluate it: {_problem(done)}")
        return [float(answer) for answer in answers]

    def _run(self, arguments: Sequence[str], files: Mapping[str, str]) -> subprocess.CompletedProcess[str]:
        with tempfile.TemporaryDirectory(prefix="queuelag-") as folder:
            for name, text in files.items():
                Path(folder, name).write_text(text, encoding="utf-8")
            try:
                return subprocess.run(
                    [self._program, *arguments],
                    cwd=folder,
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.STDOUT,
                    encoding="utf-8",
                    errors="replace",
                    timeout=TIMEOUT,
                )
            except subprocess.TimeoutExpired:
                raise HarnessError(f"promtool took over {TIMEOUT:g} s") from None
            except OSError as error:
                raise HarnessError(f"cannot run {self._program}: {error.strerror}") from None


def _yaml(document: object) -> str:
    """Writes YAML as JSON, in which all text is quoted."""
    return json.dumps(document, ensure_ascii=False)


def _problem(done: subprocess.CompletedProcess[str]) -> str:
    lines = [line.strip() for line in done.stdout.rpartition("FAILED:")[2].strip().splitlines()]
    lines = [line for line in lines if "err:" in line] or lines
    return " ".join(lines[:3]).replace("rules.yml: ", "")[:600] or f"it exited with {done.returncode}"
