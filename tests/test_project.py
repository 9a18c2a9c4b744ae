import ast
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
LAYERS = {
    "renderer": 0,
    "scenarios": 1,
    "victims": 2,
    "naturalness": 2,
    "attacks": 3,
    "evaluation": 3,
    "tools": 4,
}
EXAMPLES = [
    pytest.param(code, id=page.name, marks=[pytest.mark.real_models] * ("timm/" in code))
    for page in sorted([ROOT / "README.md", *ROOT.glob("docs/*.md")])
    for code in re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)
]


@pytest.mark.parametrize("package", LAYERS)
def test_imports_point_one_way(package):
    imported = {
        (node.module + ".").split(".")[1]
        for path in (ROOT / "camolab" / package).rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.ImportFrom) and node.module.startswith("camolab")
    }
    assert package in imported
    assert all(LAYERS.get(other, -1) < LAYERS[package] for other in imported - {package})


@pytest.mark.parametrize("code", EXAMPLES)
def test_the_manuals_examples_run(code, tmp_path, monkeypatch, tiny_judges, capsys):
    monkeypatch.chdir(tmp_path)
    exec(code, {"__name__": "example"})
    assert capsys.readouterr().out
