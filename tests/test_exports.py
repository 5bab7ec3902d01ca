"""The package's exports are lazy at run time, and have their real signatures for type checkers."""

import ast
import re
from pathlib import Path

import pytest

import tairt
from tests.support.helpers import ROOT, run_python


def test_typed_imports_lazy_table_and_all_agree():
    syntax_tree = ast.parse(Path(tairt.__file__).read_text())
    typed_imports = {
        node.module: {alias.name for alias in node.names}
        for node in ast.walk(syntax_tree)
        if isinstance(node, ast.ImportFrom) and node.module.startswith("tairt.")
    }
    assert typed_imports == {module: set(names) for module, names in tairt._EXPORTS_BY_MODULE.items()}
    assert sorted(name for names in typed_imports.values() for name in names) == sorted(tairt.__all__)


def test_every_export_resolves_to_an_object_of_its_name():
    assert [getattr(tairt, name).__name__ for name in tairt.__all__] == tairt.__all__


def test_unknown_name_raises_attribute_error():
    with pytest.raises(AttributeError, match="'Rendrer'"):
        _ = tairt.Rendrer


def test_import_loads_no_submodule_and_no_numpy():
    module_names = run_python("-c", "import sys, tairt; print(*sys.modules)").stdout.split()
    assert [name for name in module_names if name.startswith(("tairt", "numpy"))] == ["tairt"]


def test_mypy_sees_the_signature_of_every_export():
    pytest.importorskip("mypy")
    statements = ["import tairt", *(f"reveal_type(tairt.{name})" for name in tairt.__all__), "tairt.Rendrer"]
    # The project's configuration lists the files to check, which excludes -c.
    options = ["--config-file=", "--follow-imports=silent", "--no-site-packages", "--cache-dir=.mypy_cache/exports"]
    output = run_python("-m", "mypy", *options, "-c", "\n".join(statements), cwd=ROOT).stdout
    revealed_types = dict(zip(tairt.__all__, re.findall(r'Revealed type is "(.*)"', output), strict=True))
    assert [name for name, text in revealed_types.items() if not text.startswith(("def ", "Overload("))] == []
    assert 'Module has no attribute "Rendrer"' in output
