import ast
import re
import shlex
from pathlib import Path

import pytest

import camolab
from camolab.tools.cli import build_parser, main

ROOT = Path(__file__).resolve().parent.parent
LAYERS = {
    "renderer": 0,
    "scenarios": 1,
    "victims": 2,
    "naturalness": 2,
    "attacks": 3,
    "evaluation": 3,
    "tools": 4,
}
PAGES = {
    page: page.read_text(encoding="utf-8")
    for page in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
}
COMMANDS = [
    command
    for text in PAGES.values()
    for block in re.findall(r"```sh\n(.*?)```", text.replace("\\\n", ""), re.DOTALL)
    for command in re.findall(r"(?:^|-m |py )camolab ([a-z].*)", block, re.MULTILINE)
]
EXAMPLES = [
    pytest.param(code, id=page.name, marks=[pytest.mark.real_models] * ("timm/" in code))
    for page, text in PAGES.items()
    for code in re.findall(r"```python\n(.*?)```", text, re.DOTALL)
]


def imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            base = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            names = (f"{base}{alias.name}.".split(".") for alias in node.names)
            yield from (name[1] for name in names if name[0] == "camolab")


@pytest.mark.parametrize("package", LAYERS)
def test_imports_point_one_way(package):
    imported = {
        name for path in (ROOT / "camolab" / package).rglob("*.py") for name in imports(path)
    }
    assert package in imported
    assert all(LAYERS.get(other, -1) < LAYERS[package] for other in imported - {package})


def test_the_modules_that_serve_every_package_import_none():
    imported = {name for path in (ROOT / "camolab").glob("[a-z]*.py") for name in imports(path)}
    assert "errors" in imported and not imported & LAYERS.keys()


def test_links_between_pages_lead_somewhere():
    for page, text in PAGES.items():
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
            path = (page.parent / target).resolve() if target else page
            headings = re.findall(r"^#+ (.*)", PAGES.get(path, ""), re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", one.lower()).replace(" ", "-") for one in headings]
            assert path.exists() and (not anchor or anchor in anchors), (page.name, target, anchor)


@pytest.mark.parametrize("command", COMMANDS)
def test_the_manuals_commands_parse_and_those_that_need_no_files_run(
    command, tmp_path, monkeypatch, tiny_judges, tiny_features
):
    arguments = shlex.split(command, comments=True)
    given = vars(build_parser().parse_args(arguments))
    assert callable(getattr(camolab, given["function"]))
    needs_files = given.keys() & {"vehicle", "scene", "victim", "resume"} or "picture" in command
    if given["function"] == "generate" and not needs_files:
        monkeypatch.chdir(tmp_path)
        small = "--steps 2 --views 1 --train-views 4 --size 64 --texture-size 64 --distance 5,7"
        victim = ["--victim", "tests.helpers:tiny_detector"]
        assert main([*arguments, *small.split(), *victim]) == 0


@pytest.mark.parametrize("code", EXAMPLES)
def test_the_manuals_examples_run(code, tmp_path, monkeypatch, tiny_judges, capsys):
    monkeypatch.chdir(tmp_path)
    exec(code, {"__name__": "example"})
    assert capsys.readouterr().out
