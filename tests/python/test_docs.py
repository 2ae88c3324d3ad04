"""The manual's links and quotations, and the code's references to it, are current."""

import re
from collections import Counter
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
README = ROOT / "README.md"
MANUAL = sorted((ROOT / "docs").rglob("*.md"))
PAGES = [README, ROOT / "CHANGELOG.md", *MANUAL]
CODE_FOLDERS = ["bench", "cmake", "examples", "include", "python", "scripts", "src", "tests"]


def prose(page):
    return re.sub(r"^ *```.*?^ *```", "", page.read_text(), flags=re.M | re.S)


def anchors(page):
    """The anchors that GitHub gives to the page's headings."""
    seen = Counter()
    for heading in re.findall(r"^#+ (.+)$", prose(page), re.M):
        slug = re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
        yield f"{slug}-{seen[slug]}" if seen[slug] else slug
        seen[slug] += 1


def relative_links(page):
    text = re.sub(r"`[^`]*`", "", prose(page))
    return [link for link in re.findall(r"\]\(([^)\s]+)\)", text) if "://" not in link]


def resolves(link, base):
    """Whether a link leads to a file, and to a heading in it. `base` is its page, or a folder."""
    path, _, anchor = link.partition("#")
    target = (base if base.is_dir() else base.parent) / path if path else base
    return target.exists() and (not anchor or anchor in anchors(target))


def test_a_broken_link_is_noticed(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# C++, `Triton`'s\n## Twice\n## Twice\n```sh\n# Comment\n```\n"
        "[a](#c-tritons) [b](page.md#twice-1) [c](#comment) [d](gone.md) [e](page.md#twice-2)"
    )
    broken = [link for link in relative_links(page) if not resolves(link, page)]
    assert broken == ["#comment", "gone.md", "page.md#twice-2"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_resolves(page):
    assert [link for link in relative_links(page) if not resolves(link, page)] == []


def test_every_page_that_the_code_names_exists():
    files = [ROOT / "CMakeLists.txt", ROOT / "pyproject.toml"]
    files += [file for folder in CODE_FOLDERS for file in (ROOT / folder).rglob("*")]
    named = {
        (str(file.relative_to(ROOT)), link)
        for file in files
        if file.is_file() and "__pycache__" not in file.parts
        for link in re.findall(
            r"(?<![\w/])docs/[\w/-]+\.\w+(?:#[\w-]+)?", file.read_text(errors="ignore")
        )
    }
    assert len(named) > 10
    assert {(file, link) for file, link in named if not resolves(link, ROOT)} == set()


def test_every_source_path_that_the_manual_names_exists():
    pattern = rf"`((?:{'|'.join(CODE_FOLDERS)})/[\w/.-]+)[` ]"
    named = {path for page in [README, *MANUAL] for path in re.findall(pattern, prose(page))}
    assert len(named) > 10
    assert {path for path in named if not (ROOT / path).exists()} == set()


def test_the_recipes_quote_the_code():
    page = (ROOT / "docs/internals/contributing.md").read_text()
    quotes = re.findall(r"^// (\S+): .*\n((?:[^`\n].*\n)+)", page, re.M)
    assert len(quotes) == page.count("\n// ") > 0
    sources = {path: "".join((ROOT / path).read_text().split()) for path, _ in quotes}
    assert [code for path, code in quotes if "".join(code.split()) not in sources[path]] == []


def test_the_readme_lists_every_page():
    table = README.read_text().partition("\n## Documentation\n")[2]
    assert MANUAL
    assert [page for page in MANUAL if f"]({page.relative_to(ROOT)})" not in table] == []
