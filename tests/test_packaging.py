"""The wheel's contents, and the libraries that entry points load. `.importlinter` has the import rules."""

import ast
import re
import subprocess
import sys
import tomllib
import zipfile
from importlib.metadata import packages_distributions

import pytest

from tests.support.servers import REPOSITORY_ROOT

PYPROJECT = tomllib.loads((REPOSITORY_ROOT / "pyproject.toml").read_text())
SOURCE_FILES = [
    path
    for directory in PYPROJECT["tool"]["setuptools"]["package-dir"].values()
    for path in (REPOSITORY_ROOT / directory).rglob("*")
    if path.is_file() and path.suffix != ".pyc"
]


def normalize_distribution_name(requirement):
    return re.match(r"[\w-]+", requirement)[0].lower().replace("_", "-")


def test_every_imported_library_is_a_declared_dependency():
    project, extras = PYPROJECT["project"], PYPROJECT["project"]["optional-dependencies"]
    declared = set(
        map(normalize_distribution_name, project["dependencies"] + extras["fast"] + extras["text"])
    )
    trees = [ast.parse(path.read_text()) for path in SOURCE_FILES if path.suffix == ".py"]
    nodes = [node for tree in trees for node in ast.walk(tree)]
    modules = [node.module for node in nodes if isinstance(node, ast.ImportFrom) and not node.level]
    modules += [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    packages = {module.partition(".")[0] for module in modules} - sys.stdlib_module_names - {"unbait"}
    distributions = packages_distributions()
    required = {normalize_distribution_name(distributions.get(name, [name])[0]) for name in packages}
    assert "numpy" in required
    assert required - declared == set()


@pytest.mark.parametrize(
    ("module", "forbidden"),
    [
        ("unbait.scoring", {"torch", "kafka", "redis"}),
        ("unbait.service.processes.supervisor", {"torch"}),
        ("unbait.service.processes.worker", {"torch"}),
    ],
)
def test_entry_point_does_not_load_heavy_libraries(module, forbidden):
    script = f"import sys, {module}; print(*sys.modules)"
    assert not forbidden & set(
        subprocess.check_output([sys.executable, "-P", "-c", script], text=True).split()
    )


def test_wheel_contains_every_source_file(tmp_path):
    build = [sys.executable, "-P", "-m", "build", "--outdir", tmp_path, REPOSITORY_ROOT]
    subprocess.run(build, check=True, capture_output=True)
    [wheel] = tmp_path.glob("*.whl")
    packaged = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    assert packaged == {f"unbait/{path.relative_to(REPOSITORY_ROOT)}" for path in SOURCE_FILES}
