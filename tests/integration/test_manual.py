"""The manual as a whole: a test runs each of its guides' commands, and its links lead somewhere."""
import ast
import functools
import itertools
import re

import pytest

from harness import lane, manual

pytestmark = [pytest.mark.unprivileged, pytest.mark.no_runtime("it reads the manual")]

DOCS = manual.CHECKOUT / "docs"
GUIDES = ["../README.md", "troubleshooting.md", "upgrade.md",
          *(f"guides/{page.name}" for page in sorted(DOCS.glob("guides/*.md")))]


def followed_sections():
    """(page, section) for each call of a `follow` in the tests. The section is None where the whole page is run."""
    for source in (text for file in lane.TESTS.rglob("*.py") if "follow(" in (text := file.read_text())):
        tree = ast.parse(source)
        constants = {node.targets[0].id: node.value for node in tree.body
                     if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name)}
        for call in ast.walk(tree):
            if isinstance(call, ast.Call) and ast.unparse(call.func).endswith("follow") and call.args:
                page, *sections = (constants.get(ast.unparse(argument), argument) for argument in call.args)
                for section in sections or [ast.Constant(None)]:
                    if isinstance(page, ast.Constant) and isinstance(section, ast.Constant):
                        yield page.value, section.value


def test_some_test_runs_each_command_of_the_guides():
    followed = set(followed_sections())
    unrun = []
    for page in GUIDES:
        for block in manual.blocks(page):
            if block.language == "console" or block.file:
                if not followed & {(page, None), (page, block.section)}:
                    unrun.append(f"{page}: no test follows the section {block.section!r}")
            elif block.language not in ("json", "yaml", "text"):
                unrun.append(f"{page}: {block.section!r} has a block that no test can run; make it a console block")
    assert not unrun, "\n".join(unrun)


def prose(page):
    return re.sub(r"^ *```.*?^ *```$", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)


@functools.cache
def anchors(page):
    """As GitHub makes them from the headings. One that repeats gets a number."""
    found = set()
    for heading in re.findall(r"^#+ (.*)", prose(page), re.MULTILINE):
        name = re.sub(r"[^\w -]", "", re.sub(r"\]\([^)]*\)", "", heading.lower())).replace(" ", "-")
        numbered = (f"{name}-{number}" for number in itertools.count(1))
        found.add(next(anchor for anchor in itertools.chain([name], numbered) if anchor not in found))
    return found


def links(page):
    """Each is the file that it leads to, and an anchor or "". Links to other sites are left out."""
    for target in re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page))):
        if "://" not in target:
            path, _, anchor = target.partition("#")
            yield (page.parent / path).resolve() if path else page, anchor


def test_every_link_and_anchor_exists():
    found = [(page, *link) for page in (*manual.CHECKOUT.glob("*.md"), *DOCS.rglob("*.md")) for link in links(page)]
    broken = [f"{page.relative_to(manual.CHECKOUT)}: {target.name}#{anchor}" for page, target, anchor in found
              if not target.exists() or (anchor and anchor not in anchors(target))]
    assert found and not broken, "\n".join(broken)


def test_the_index_lists_every_page():
    index = DOCS / "README.md"
    assert set(DOCS.rglob("*.md")) - {target for target, _ in links(index)} == {index}
