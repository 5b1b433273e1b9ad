"""The examples, and the Python in the docs, run and assert what they show."""

import doctest
import os
import re
import subprocess
import sys

import pytest
from conftest import ROOT

PAGES = [page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if "```pycon" in page.read_text()]


@pytest.mark.parametrize("name", ["with_polars", "with_datasets", "with_pyspark"])
def test_example(name, tmp_path):
    done = subprocess.run(
        [sys.executable, ROOT / f"examples/python/{name}.py"], cwd=tmp_path, capture_output=True, text=True
    )
    assert "[101, 1037, 2417, 4419, 102]" in done.stdout, done.stderr
    assert name != "with_datasets" or "'label': 1" in done.stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    os.symlink(ROOT / "examples", "examples")
    sessions = "\n".join(re.findall(r"```pycon\n(.*?)```", page.read_text(), re.DOTALL))
    failed, attempted = doctest.DocTestRunner().run(
        doctest.DocTestParser().get_doctest(sessions, {}, page.name, None, 0)
    )
    assert attempted and not failed
