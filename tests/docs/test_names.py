"""Every name, command, file and link in the manual exists."""

import inspect
import re
import subprocess
from functools import cache
from pathlib import Path

import pytest

import billhook
import billhook.testing
from billhook import Billing, Seller
from billhook.cli.app import app
from tests.released import surface

ROOT = Path(__file__).parents[2]
PAGES = sorted(
    str(page.relative_to(ROOT))
    for page in (*ROOT.glob("docs/*.md"), *ROOT.glob("[a-z]*/README.md"), ROOT / "README.md")
)
EACH_PAGE = pytest.mark.parametrize("page", PAGES)
PUBLIC = {
    name: getattr(each, name) for each in (billhook, billhook.testing) for name in each.__all__
}
OBJECTS = PUBLIC | {
    "billing": billhook.testing.InMemoryBilling,
    "seller": Seller,
    "access": billhook.Access,
}
"""The classes, and the variables by which the manual calls their instances."""
OF_OTHERS = {
    *("KMS_MANAGED", "ReadTables", "WriteTables", "bootstrap", "chromium", "playwright"),
    *("credits_left", "plan_version", "used_this_month"),
}
"""Names from AWS, other tools or a reader's own app, which billhook's source has no use for."""


@cache
def tracked():
    return subprocess.check_output(["git", "ls-files"], cwd=ROOT, text=True).splitlines()


@cache
def words_in_source(*, with_tests):
    files = (ROOT / name for name in tracked() if with_tests or not name.startswith("tests/"))
    sources = (e for e in files if e.is_file() and e.suffix != ".md" and e != Path(__file__))
    return {word for each in sources for word in re.findall(r"\w+", each.read_text())}


def code_of(page):
    """Return a page's inline code, and its blocks."""
    text = (ROOT / page).read_text()
    blocks = re.findall(r"```.*?```", text, re.S)
    inline = re.findall(r"`([^`]+)`", re.sub(r"```.*?```", "", text, flags=re.S))
    return [" ".join(each.split()) for each in inline], blocks


def has_member(kind, name):
    annotated = (vars(each).get("__annotations__", {}) for each in kind.__mro__)
    return hasattr(kind, name) or any(name in each for each in annotated)


def anchors_of(path):
    headings = re.findall(r"^#+ (.*)", re.sub(r"```.*?```", "", path.read_text(), flags=re.S), re.M)
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


@EACH_PAGE
def test_each_name_is_in_the_source(page):
    known = words_in_source(with_tests=page.endswith(("contributing.md", "evidence.md")))
    # A name, or the name of what is called. Other code has examples' values in it.
    found = (re.fullmatch(r"([A-Za-z_][\w.]*)(\(.*\))?", each) for each in code_of(page)[0])
    dotted = (each[1] for each in found if each and not each[1].endswith((".py", ".md", ".json")))
    names = {name for each in dotted for name in each.split(".")} - {""}
    # A setting's variable is put together from its name.
    settings = {name for name in names if name.removeprefix("BILLHOOK_").lower() in known}
    assert names - known - settings - OF_OTHERS == set()


@EACH_PAGE
def test_each_method_and_attribute_belongs_to_its_class(page):
    inline, blocks = code_of(page)
    code = " ".join([*inline, *(each for each in blocks if each.startswith("```python"))])
    used = re.findall(rf"(?<![\w./\"-])({'|'.join(OBJECTS)})\.(\w+)", code)
    missing = {f"{of}.{name}" for of, name in used if not has_member(OBJECTS[of], name)}
    # These are files, or types of change.
    assert {e for e in missing if not e.endswith((".py", ".granted", ".revoked"))} == set()


@EACH_PAGE
def test_each_import_works(page):
    for block in code_of(page)[1]:
        for statement in re.findall(r"^from billhook(?:\.testing)? import [\w, ]+", block, re.M):
            exec(statement, {})


@EACH_PAGE
def test_each_command_has_its_flags(page):
    commands = {
        name: each["members"]["()"]["takes"] for name, each in surface.commands(app).items()
    }
    inline, blocks = code_of(page)
    shell = (line for each in blocks if each.startswith("```sh") for line in each.splitlines())
    for line in (*inline, *shell):
        if found := re.match(r"(?:\S*/)?billhook ([a-z][^#|&>]*)", line):
            words = found[1].split()
            two = " ".join(words[:2])
            own = [
                flags
                for name, flags in commands.items()
                if name == two or (two not in commands and name.split()[0] == words[0])
            ]
            assert own, line
            assert set(re.findall(r"--[a-z-]+", found[1])) <= set().union(*own), line


@EACH_PAGE
def test_each_file_exists(page):
    paths = (e for e in code_of(page)[0] if re.fullmatch(r"[\w.]+(/[\w.]+)*/(\w+\.py)?", e))
    assert [e for e in paths if not any(f"/{e}" in f"/{name}" for name in tracked())] == []


@EACH_PAGE
def test_each_link_leads_somewhere(page):
    broken = []
    for link in re.findall(r"\]\((?!http)([^)]+)\)", (ROOT / page).read_text()):
        name, _, anchor = link.partition("#")
        target = (ROOT / page).parent / name if name else ROOT / page
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            broken.append(link)
    assert broken == []


@pytest.mark.parametrize("page", ["docs/app.md", "docs/selling.md", "docs/allowances.md"])
def test_a_class_that_is_said_to_be_a_methods_result_is_that(page):
    # A row or a line that begins with a method's name.
    rows = re.findall(
        r"^(?:\| )?`(?:\w+\.)?(\w+)(?:\(.*?\))?`(.*)", (ROOT / page).read_text(), re.M
    )
    for name, text in rows:
        methods = filter(None, (getattr(each, name, None) for each in (Billing, Seller)))
        results = " ".join(str(inspect.signature(each).return_annotation) for each in methods)
        named = {each for each in re.findall(r"`(\w+)`", text) if each in PUBLIC}
        models = {each for each in named if not issubclass(PUBLIC[each], Exception)}
        assert not results or models <= set(re.findall(r"\w+", results)), name
