"""Every relative link in the notebooks, the README and the manual leads somewhere."""

import json
import re
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import unquote, urlsplit

import mistune

ROOT = Path(__file__).parents[1]


class Page(HTMLParser):
    """The links of a Markdown file or of a notebook's prose, and the anchors of its headings."""

    def __init__(self, path):
        super().__init__()
        self.links, texts = [], [path.read_text(encoding="utf-8")]
        if path.suffix == ".ipynb":
            cells = json.loads(texts[0])["cells"]
            texts = ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "markdown"]
        html = "".join(map(mistune.create_markdown(False, plugins=["table", "math"]), texts))
        self.feed(html)
        titles = re.findall(r"<h\d>(.*?)</h\d>", html)
        self.anchors = {anchor(re.sub("<.*?>|&.*?;", "", title)) for title in titles}

    def handle_starttag(self, tag, attributes):
        self.links += [value for name, value in attributes if name in ("href", "src")]


def anchor(text):
    return re.sub(r"[^\w\- ]", "", text.lower()).replace(" ", "-")


def broken_links(path):
    for link in Page(path).links:
        if not (parts := urlsplit(link)).scheme:
            target = path.parent / unquote(parts.path or path.name)
            if not target.exists() or (
                parts.fragment and anchor(unquote(parts.fragment)) not in Page(target).anchors
            ):
                yield link


def test_relative_links_resolve():
    patterns = ["*.md", "docs/*.md", "nbs/*.ipynb", "nbs/[!.]*/*.ipynb"]
    broken = [
        f"{path.relative_to(ROOT)}: {link}"
        for pattern in patterns
        for path in sorted(ROOT.glob(pattern))
        for link in broken_links(path)
    ]
    assert not broken, "\n".join(broken)


def test_a_broken_link_is_found(tmp_path):
    (tmp_path / "b.md").write_text("## The `run` command")
    prose = "[a](b.md#the-run-command) [b](b.md#other) ![c](c.svg) `x[0](y)` [d](https://a.example)"
    notebook = {"cells": [{"cell_type": "markdown", "source": [prose]}]}
    (tmp_path / "a.ipynb").write_text(json.dumps(notebook))
    assert list(broken_links(tmp_path / "a.ipynb")) == ["b.md#other", "c.svg"]


def test_the_index_leads_to_every_folder_and_tutorial():
    linked = {ROOT / "nbs" / link for link in Page(ROOT / "nbs/index.ipynb").links}
    assert set(ROOT.glob("nbs/[0-9]_*")) <= {path.parent for path in linked}
    assert set(ROOT.glob("nbs/00_guide/*.ipynb")) <= linked
