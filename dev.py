"""Sets up an environment and runs a task in it. It needs only Python and Rust."""

import argparse
import os
import subprocess
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
INTERPRETER = "Scripts/python.exe" if os.name == "nt" else "bin/python"
PYTHON = ROOT / ".venv" / INTERPRETER
# The other samplers bring compilers and pins of their own.
SAMPLERS_PYTHON = ROOT / ".venv-samplers" / INTERPRETER


def run(*command: str | Path) -> None:
    print("+", *command, flush=True)
    if status := subprocess.run(command, cwd=ROOT).returncode:
        raise SystemExit(status)


def install(*requirements: str, python: Path = PYTHON) -> None:
    """If the project is among `requirements`, its wheel is built afresh."""
    if not python.exists():
        venv.create(python.parent.parent, with_pip=True)
    run(python, "-m", "pip", "install", "--quiet", "pip>=25.1")
    run(python, "-m", "pip", "install", "--quiet", *requirements)


def quickstart(arguments: list[str]) -> None:
    install(".[plot]")
    run(PYTHON, "examples/taxi.py", *arguments)


def test(arguments: list[str]) -> None:
    install(".[all]", "--group=test")
    run("cargo", "test", "--locked", "--lib")
    run(PYTHON, "-m", "pytest", "--numprocesses=auto", "--dist=loadfile", *arguments)


def lint(arguments: list[str]) -> None:
    install(".[all]", "--group=lint")
    # cargo fmt would miss the families and the links, whose modules a macro declares.
    run("rustfmt", "--edition=2024", "--check", *ROOT.glob("src/**/*.rs"), "benches/peak.rs")
    run(PYTHON, "-m", "ruff", "format", "--check", *arguments)
    run(PYTHON, "-m", "ruff", "check", *arguments)
    run(PYTHON, "-m", "mypy")
    run(PYTHON, "-m", "mypy.stubtest", "credibly._core")


def clippy(arguments: list[str]) -> None:
    everything = "--all-targets", "--all-features"
    run("cargo", "clippy", "--locked", *everything, *arguments, "--", "-D", "warnings")


def docs(arguments: list[str]) -> None:
    install("--group=docs")
    run(PYTHON, "-m", "mkdocs", "build", "--strict", *arguments)


def bench(arguments: list[str]) -> None:
    install(".[all]", "--group=bench")
    run(
        PYTHON,
        "-m",
        "pytest",
        "benches",
        "--ignore=benches/samplers",
        "--benchmark-quiet",
        *arguments,
    )


def samplers(arguments: list[str]) -> None:
    install(".[plot]", "--group=samplers", python=SAMPLERS_PYTHON)
    # One run of a peer can take a minute.
    options = "--benchmark-quiet", "--benchmark-min-rounds=1"
    run(SAMPLERS_PYTHON, "-m", "pytest", "benches/samplers", *options, *arguments)


if __name__ == "__main__":
    tasks = {
        task.__name__: task for task in (quickstart, test, lint, clippy, docs, bench, samplers)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=tasks)
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help="passed on to the task's tool")
    options = parser.parse_args()
    tasks[options.task](options.arguments)
