import ast
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]


def test_every_imported_library_is_declared():
    """The cache key holds the version of each declared library, and of no other."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    requirements = project["dependencies"] + project["optional-dependencies"]["pdf"]
    declared = {canonicalize_name(Requirement(line).name) for line in requirements}
    modules = set()
    for path in [*ROOT.glob("src/**/*.py"), *ROOT.glob("notebooks/*.py"), *ROOT.glob("book/*.py")]:
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                modules |= {alias.name.partition(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                modules.add(node.module.partition(".")[0])
    distributions = packages_distributions()
    undeclared = [
        module
        for module in modules - {"steadylift", *sys.stdlib_module_names}
        if not declared & set(map(canonicalize_name, distributions[module]))
    ]
    assert undeclared == []
