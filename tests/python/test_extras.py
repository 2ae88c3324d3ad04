"""What uses another package's internals is bound to the version that the tests run with."""

import re
from importlib.metadata import version
from pathlib import Path

import pytest
import tomllib
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize(("extra", "package"), [("hf", "transformers"), ("ray", "ray")])
def test_an_extra_takes_the_tested_minor_version_alone(extra, package):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    requirements = map(Requirement, project["optional-dependencies"][extra])
    (bound,) = [each.specifier for each in requirements if each.name == package]
    major, minor = map(int, version(package).split(".")[:2])
    assert version(package) in bound
    assert f"{major}.{minor - 1}.0" not in bound and f"{major}.{minor + 1}.0" not in bound


def test_one_module_imports_the_internals_of_ray_and_uvicorn():
    private = r"^\s*(from|import) (ray\S*\._|ray\S* import _|uvicorn\.|unittest)"
    modules = (ROOT / "python/tokendraw/ray").glob("*.py")
    users = [each.name for each in modules if re.search(private, each.read_text(), re.M)]
    assert users == ["_internals.py"]
