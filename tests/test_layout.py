"""The package's modules import each other in one direction only."""

import ast
from graphlib import TopologicalSorter
from importlib.util import resolve_name

from .support import ROOT


def test_there_is_no_circle_of_imports():
    """Lazy imports count, and so do those that only a type checker reads."""
    files = {
        ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
        for path in (ROOT / "bedrock_guard").rglob("*.py")
    }
    imports = {name: set() for name in files}
    for name, path in files.items():
        package = name if path.stem == "__init__" else name.rpartition(".")[0]
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.level:
                source = resolve_name("." * node.level + (node.module or ""), package)
                for each in node.names:
                    if each.name != "__version__":
                        member = f"{source}.{each.name}"
                        imports[name].add(member if member in files else source)
    assert set(TopologicalSorter(imports).static_order()) == files.keys()
