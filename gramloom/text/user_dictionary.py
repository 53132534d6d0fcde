"""Reading the user's own lists: terms to keep whole, and abbreviations.

Both have an entry on each line, or in each cell of a spreadsheet's export. Blank lines and lines
that start with `# ` are skipped.
"""

import csv
import re
from collections.abc import Iterator

import pyarrow as pa

from gramloom.schemas.errors import InputError
from gramloom.schemas.record import digest
from gramloom.schemas.settings import TokenizeSettings
from gramloom.schemas.tokenizer import TokenizerSpec
from gramloom.storage.locations import Location
from gramloom.text import first_rules
from gramloom.text.tokenizer_files import read_tokenizer
from gramloom.text.word_finder import LETTER
from gramloom.text.words import matches, normalize

Entry = tuple[str, int | None]

_LONGEST_LINE = 1 << 17  # What `csv` takes by default. Other code may raise that limit.
_COMMENT = re.compile(r"\s*#+(\s|$)")
_NUMBER = re.compile(r"\d+([.,]\d+)?|\d{1,3}([,.\s]\d{3})+")
_CHINESE = re.compile("[\u3400-\u9fff\U00020000-\U0003ffff]")
_JIEBA_TAG = re.compile(r"[a-z]|[a-z]g|a[dn]|df|mq|n[rstwz]|nrt|nrfg|r[rz]|u[djlvz]|v[dinq]|eng")
_TAG = re.compile(r"[!-~]{1,4}|[a-z]+")  # jieba takes tags of the user's own too.


def tokenizer_spec(settings: TokenizeSettings) -> TokenizerSpec:
    """The tokenizer that `settings` ask for, with the content of the files that they name."""
    if getattr(settings, "item_field", None):
        return TokenizerSpec(name="verbatim")
    fields = settings.model_dump(include={"keep_case", "split_sentences"})
    if settings.user_dict:
        file = Location.of(settings.user_dict)
        fields["user_words"] = read_user_dictionary(file)
        fields["first_user_words"] = digest(first_rules.user_words(_lines(file)))
    if settings.abbreviations:
        fields["abbreviations"] = read_abbreviations(Location.of(settings.abbreviations))
    if settings.tokenizer_file:
        return TokenizerSpec(name="file", file=read_tokenizer(settings.tokenizer_file), **fields)
    return TokenizerSpec.model_validate({"name": settings.tokenizer, **fields})


def read_user_dictionary(file: Location) -> tuple[Entry, ...]:
    """Each term, normalised, with its frequency if it has one."""
    entries: list[Entry] = []
    for number, line in enumerate(_lines(file), 1):
        for term, frequency in _entries(line):
            if frequency and frequency >= 2**40:
                raise InputError(f"{file}, line {number}: {frequency} is too great a frequency")
            entries.append((term, frequency))
    if not entries:
        return ()
    terms = normalize(pa.array([term for term, _ in entries], pa.string()))
    # A plain word is whole anyway. As a term, it would be cut out of "don't" and "3.14".
    is_plain = matches(terms, rf"^{LETTER}*$")
    found = {
        " ".join(term.split()): frequency
        for term, (_, frequency), plain in zip(terms.to_pylist(), entries, is_plain, strict=True)
        if term.strip() and not plain
    }
    return tuple(found.items())


def read_abbreviations(file: Location) -> tuple[str, ...]:
    """Each word without its full stop. Of `et al.` or `a. a. O.`, the words that have one."""
    found = set()
    for line in _lines(file):
        for cell in [] if _COMMENT.match(line) else _cells(line, ",;\t"):
            words = cell.partition(" #")[0].split()
            dotted = [word for word in words if word.endswith(".")]
            found |= {word.rstrip(".") for word in dotted or words[-1:]}
    return tuple(sorted(found - {""}))


def _lines(file: Location) -> list[str]:
    lines = file.read_text().splitlines()
    for number, line in enumerate(lines, 1):
        if "\0" in line:
            raise InputError(f"{file}, line {number} has a NUL; save the file as UTF-8 text")
        if len(line) > _LONGEST_LINE:
            raise InputError(f"{file}, line {number} is too long; put one entry on each line")
    return lines


def _entries(line: str) -> Iterator[Entry]:
    """Where a line can be read in two ways, both are kept: the text decides, by its longest match."""
    cells = [] if _COMMENT.match(line) else _cells(line, ",;\t，；")
    if len(cells) == 1:
        yield from _spaced_entries(cells[0])
        return
    texts = [c for c in cells if not _NUMBER.fullmatch(c) and not _JIEBA_TAG.fullmatch(c)]
    if not texts:
        return
    numbers = [cell for cell in cells[cells.index(texts[0]) :] if _NUMBER.fullmatch(cell)]
    if numbers:  # A table's row, whose other columns are not terms.
        yield texts[0], _whole_number(numbers[0])
        return
    yield from ((text, None) for text in texts)  # One term or several,
    if texts != cells[:1]:
        yield from _spaced_entries(line)  # or one with a comma in it: 1,2-丙二醇.


def _spaced_entries(line: str) -> Iterator[Entry]:
    """jieba's `term [frequency] [tag]`, whose term may have spaces too."""
    fields, frequency = line.split(), None
    whole, last = " ".join(fields), fields[-1]
    follows_number = len(fields) > 2 and fields[-2].isdecimal()
    is_known_tag = bool(_JIEBA_TAG.fullmatch(last))
    may_be_tag = bool(_TAG.fullmatch(last)) and (len(fields) == 2 or follows_number)
    has_tag = len(fields) > 1 and not last.isdecimal() and (is_known_tag or may_be_tag)
    if has_tag:
        fields.pop()
    if len(fields) > 1 and fields[-1].isdecimal():
        frequency = int(fields.pop())
    term = " ".join(fields)
    yield term, frequency

    # Only Chinese has a use for a frequency or a tag, so "iPhone 15" and "vitamin c" may be terms.
    may_go_on = term[-1].isalnum() and not _CHINESE.search(term)
    if may_go_on and frequency is not None:
        yield f"{term} {frequency}", None
    if has_tag and (may_go_on or not is_known_tag):
        yield whole, None


def _cells(line: str, separators: str) -> list[str]:
    """The cells that are not empty, by the first of the separators that is outside quotes."""
    unquoted = re.sub(r'"[^"]*"', "", line)
    separator = "\t" if "\t" in unquoted else next((c for c in unquoted if c in separators), ",")
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip() for cell in cells if cell.strip()]


def _whole_number(cell: str) -> int:
    """As a spreadsheet writes it: `99.0`, `2,000`."""
    return int(re.sub(r"\D", "", re.sub(r"[.,]\d{1,2}$", "", cell)))
