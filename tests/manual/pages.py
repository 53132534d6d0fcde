"""The manual's pages, and the examples in them."""

import re
import shlex
from dataclasses import dataclass
from pathlib import Path

from gramloom.cli.main import app

ROOT = Path(__file__).parents[2]
PAGES = {page.name: page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}

_FIGURES = "benchmarks.md"  # The commands in its tables are only the labels of rows.
_CODE = re.compile(r"(?ms)^ *```(?P<language>\S*)\n(?P<block>.*?)^ *```|`(?P<span>[^`]+)`")
_SHELL = re.compile(r"(gramloom|make|pip|python) ")
_PLACEHOLDER = re.compile(r"\b[A-Z]{2,}\b")


@dataclass(frozen=True)
class Example:
    """One shell command, or a whole block of another language."""

    language: str
    text: str

    @property
    def words(self):
        return shlex.split(self.text, comments=True)


def examples(page):
    """In the page's order: each block, and each whole command that stands in a sentence or table."""
    for code in _CODE.finditer(PAGES[page].read_text()):
        language, block, span = code.groups()
        if span:
            command = _command_in(span)
            if command and page != _FIGURES and _is_whole(command):
                yield command
        elif language == "sh" or (language in ("", "text") and _SHELL.match(block)):
            lines = (Example("sh", line) for line in re.sub(r"\\\n *", "", block).splitlines())
            yield from (line for line in lines if line.words)
        else:
            yield Example(language or "text", block)


def mentions(page):
    """Each command in a sentence or table, even one with placeholders or without its arguments."""
    spans = (code["span"] for code in _CODE.finditer(PAGES[page].read_text()) if code["span"])
    return [command for span in spans if (command := _command_in(span))]


def example(page, part):
    """The only example of a page that has `part` in it."""
    (found,) = (each for each in examples(page) if part in each.text)
    return found


def _command_in(span):
    """Prose may leave the word `gramloom` out."""
    text = " ".join(span.split())
    if _SHELL.match(text):
        return Example("sh", text)
    name, _, arguments = text.partition(" ")
    is_ours = arguments and name in app and not name.startswith("-")
    return Example("sh", f"gramloom {text}") if is_ours else None


def _is_whole(command):
    program, _, *arguments = command.words
    has_operand = arguments and not arguments[0].startswith("-")
    return program == "gramloom" and has_operand and not _PLACEHOLDER.search(command.text)
