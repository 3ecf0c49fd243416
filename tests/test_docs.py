"""The manual's examples run, and its links lead somewhere."""

import re
import shlex
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from evolve.__main__ import main
from serve.process import ServerProcess

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def pages(language):
    chosen = [page for page in PAGES if blocks(page, language)]
    return pytest.mark.parametrize("page", chosen, ids=lambda page: page.name)


@pages("python")
def test_python_examples_run(page, tmp_path, lander_model, regression_model, motor_model):
    for model in (lander_model, regression_model, motor_model):
        shutil.copytree(model.parent, tmp_path / "runs" / model.parent.name)
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    script = "\n".join(blocks(page, "python"))
    with ExitStack() as stack:
        if "127.0.0.1:50051" in script:
            server = stack.enter_context(ServerProcess(tmp_path / "runs"))
            script = script.replace("127.0.0.1:50051", server.address)
        subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True, timeout=300)


def test_documented_commands_parse():
    lines = "\n".join(block for page in PAGES for block in blocks(page, "sh")).replace("\\\n", " ")
    commands = re.findall(r"^python -m evolve (.*)", lines, re.M)
    assert len(commands) > 10
    for command in commands:
        name, *arguments = shlex.split(command, comments=True)
        main.commands[name].make_context(name, arguments)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(
        r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")
    ):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", linked.read_text("utf-8").lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]
