"""The README's demo works, and the manual's links lead somewhere."""

import re
import subprocess
import sys

import pytest

from tests.manual.pages import PAGES, ROOT


@pytest.mark.install
def test_the_demo_finds_sensible_neighbours(tmp_path):
    command = [sys.executable, ROOT / "examples/demo.py", tmp_path]
    printed = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    assert re.search(r"exception: .*(raised|raise|exceptions)", printed)


@pytest.mark.parametrize("page", PAGES.values(), ids=PAGES)
def test_links(page):
    for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
        file = page.parent / target if target else page
        assert file.exists()
        assert not anchor or anchor in anchors(file)


def anchors(page):
    """As GitHub makes them of the headings."""
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text().lower())
    return {re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings}
