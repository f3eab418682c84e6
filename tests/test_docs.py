"""The docs' examples run, and their links resolve."""

import doctest
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.servers import REPOSITORY_ROOT
from unbait.stream.events.decoder import decode_event

PAGES = [REPOSITORY_ROOT / "README.md", *sorted((REPOSITORY_ROOT / "docs").glob("*.md"))]


def read_code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (REPOSITORY_ROOT / page).read_text(), re.DOTALL)


def test_readme_quick_start_runs(start_daemon):
    daemon = start_daemon()
    _, _, calls, ranking = read_code_blocks("README.md", "sh")
    script = calls.replace("8080", str(daemon.port)).replace("curl", "curl --fail --noproxy '*'") + ranking
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    output = subprocess.check_output(["sh", "-ec", script], env=os.environ | {"PATH": path}, text=True)
    assert '"exposures":1,"clicks":1,"satisfied":1' in output
    assert output.index("steady") < output.index("lucky")


def test_example_events_decode():
    assert (
        len(
            {
                type(decode_event(line.encode()))
                for line in read_code_blocks("docs/events.md", "json")[0].splitlines()
            }
        )
        == 6
    )


def test_python_example_passes_doctest():
    assert doctest.testfile(str(REPOSITORY_ROOT / "docs/commands.md"), module_relative=False) == (0, 4)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve_to_files_and_headings(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            ]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_source_paths_in_docs_exist(page):
    top_level = "|".join(path.name for path in REPOSITORY_ROOT.glob("[a-z]*/"))
    paths = re.findall(rf"`((?:{top_level})/[\w./-]*)`", page.read_text())
    assert [path for path in paths if not (REPOSITORY_ROOT / path).exists()] == []
