"""Which format a file is in: the one that the user names, else its name's, else its first lines'."""

import posixpath
import re

from gramloom.reading.archives import is_packed_name, without_compression
from gramloom.schemas.errors import InputError, SettingsError
from gramloom.schemas.settings import ReadSettings

_BY_SUFFIX = {
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "jsonl"),
    **dict.fromkeys((".tsv", ".tab"), "tsv"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    ".csv": "csv",
    ".txt": "text",
}
_MARKUP_SUFFIXES = (".xml", ".html", ".htm", ".xhtml", ".sgm", ".sgml")
_OFFICE_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods", ".docx", ".odt", ".pptx", ".epub")
_PARQUET = b"PAR1\x15"
_NOT_READ = {
    b"%PDF-1.": "is a PDF; extract its text first",
    b"%PDF-2.": "is a PDF; extract its text first",
    b"ARROW1\0\0": "is an Arrow file; save it as Parquet",
    b"\xff\xff\xff\xff": "is an Arrow stream; save it as Parquet",
    b"\xd0\xcf\x11\xe0\xa1\xb1": "is a workbook or a formatted document; save it as CSV or text",
    b"version https://git-lfs.": "only points to a file in Git LFS; fetch it with `git lfs pull`",
    b"\x80\x04\x95": "is a pickle; load it in Python, and pass or save the table",
    b"\x80\x05\x95": "is a pickle; load it in Python, and pass or save the table",
    b"Obj\x01": "is an Avro file; save it as Parquet",
    b"SQLite format 3\0": "is an SQLite database; export its table as CSV or Parquet",
}

_SAMPLE_LINES = 200
_JSON_KEY = r"""\{\s*(?:"[^"\n]{0,200}"|'[^'\n]{0,200}')\s*:"""
_JSON_START = re.compile(rf"\s*(?:\[\s*)*{_JSON_KEY}")
_JSON_RECORD = re.compile(r'\{\s*"[^"]{0,200}"\s*:')
# A line that ends in an object, perhaps after other fields; or is a list of quoted strings.
_JSON_LINE = re.compile(rf"""(?:^\[?|[\t,|]){_JSON_KEY}|^\[\s*(["']).*\1\s*\],?$""")
_JSON_DOCUMENT = re.compile(r"\s*(?:\[\s*[{\]]|[\[{][ \t]*[\r\n])")
_JSON_STRINGS = re.compile(r'\s*\[[ \t]*[\r\n]\s*[\["]')
_PROLOG = re.compile(r"\s*(?:<\?xml\s[^<>]*\?>|<!doctype\s[^<>]*>)\s*<", re.IGNORECASE)
_OPENING_LINE = re.compile(r"<([A-Za-z][\w:.-]*)(\s+[\w:.-]+\s*=[^<>]*)?>")
# `</s>` ends each sentence of many language models' corpora, and is dropped as such.
_CLOSING_TAG = re.compile(r"</(?!s>)[A-Za-z][\w:.-]*>|<[A-Za-z][^<>]{0,200}/>|<(?:br|BR)>")
_MANY_TAGS = 20  # Fewer than this in a file's first lines may be a text about tags.
_INSIST = "or pass --format text to read it as it is"


def format_by_name(name: str) -> str | None:
    return _BY_SUFFIX.get(_suffix(name))


def tells_format(name: str) -> bool:
    known = (*_BY_SUFFIX, *_MARKUP_SUFFIXES, *_OFFICE_SUFFIXES)
    return is_packed_name(name) or _suffix(name) in known


def is_parquet(start: bytes) -> bool:
    return start.startswith(_PARQUET)


def refuse_office_file(name: str, shown: str) -> None:
    """Most are zip archives, whose members would be refused for the wrong reason."""
    if name.lower().endswith(_OFFICE_SUFFIXES):
        raise InputError(f"{shown} is a workbook or a formatted document; save it as CSV or text")


def choose_format(name: str, start: bytes, settings: ReadSettings, shown: str) -> str:
    """One of `--format`'s choices, or `json` for records that are not each on a line."""
    refuse_office_file(name, shown)
    for magic, reason in _NOT_READ.items():
        if start.startswith(magic):
            raise InputError(f"{shown} {reason}")
    if is_parquet(start):
        if settings.format not in ("auto", "parquet"):
            raise InputError(f"{shown} is Parquet; leave out --format {settings.format}")
        return "parquet"
    text = start.decode(settings.encoding, "ignore").removeprefix("\ufeff")
    found: str = settings.format
    if found == "auto":
        found = format_by_name(name) or "text"
        if found == "text":
            found = _by_content(name, text, shown)
    if found == "jsonl" and _JSON_DOCUMENT.match(text):
        return "json"
    return found


def require_fields(format_: str, settings: ReadSettings, shown: str) -> None:
    flags = [field.flag for field in settings.row_fields()[:1]]
    if settings.text_field or settings.id_field:
        flags = flags or ["--text-field", "--id-field"]
    if format_ == "text" and flags:
        raise SettingsError(
            f"{shown} would be read as plain text, which has no {' or '.join(flags)}; "
            "name its --format, or leave the file out"
        )


def refuse_mixture(formats: dict[str, str], holder: str, *, is_archive: bool = False) -> None:
    """`formats` has a file of each format that a folder, a glob or an archive holds.

    Plain text beside records is nearly always a README or a licence. Other mixtures do no harm,
    since each of their files must have the text's field.
    """
    if "text" in formats and len(formats) > 1:
        other = next(format_ for format_ in formats if format_ != "text")
        step = "Unpack it, and name" if is_archive else "Name"
        raise InputError(
            f"{holder} mixes formats: {formats['text']} is plain text, and {formats[other]} is "
            f"{other}. {step} the files to read, or a glob that matches only them"
        )


def syntax_in(text: str) -> str | None:
    """Says what `text` is, if it is markup or JSON as a whole. Prose may mention either."""
    if not any(mark in text for mark in "<{["):
        return None
    lines = [line for each in text.splitlines()[:_SAMPLE_LINES] if (line := each.strip())]
    if "<" in text and (tag := _markup(text, lines)):
        return f"markup, such as {tag[:60]}"
    if "{" not in text and "[" not in text:
        return None
    indented = _JSON_DOCUMENT.match(text) and _JSON_START.match(text)
    if indented or _JSON_STRINGS.match(text) or _most(lines, _JSON_LINE):
        return f"JSON or Python syntax, such as {' '.join(text[:200].split())[:60]}"
    return None


def _by_content(name: str, text: str, shown: str) -> str:
    found = "markup" if _suffix(name) in _MARKUP_SUFFIXES else syntax_in(text)
    if text.startswith(("WARC/1.", "{\\rtf1")):
        found = "a web archive's headers" if text[0] == "W" else "RTF markup"
    if found is None or not text.strip():
        return "text"
    if _JSON_RECORD.match(text.lstrip("[ \t\r\n")):
        return "jsonl"
    raise InputError(
        f"{shown} holds {found}, which would be taken for words; extract its text first, {_INSIST}"
    )


def _markup(text: str, lines: list[str]) -> str | None:
    """A tag that shows the lines to be XML or HTML."""
    if prolog := _PROLOG.match(text):
        return prolog[0][:-1].strip()
    if (first := _OPENING_LINE.fullmatch(lines[0] if lines else "")) and (
        first[2] or (first[1] != "s" and f"</{first[1]}>" in text)
    ):
        return first[0]
    tags = [_CLOSING_TAG.findall(line) for line in lines]
    tagged = [line for line, found in zip(lines, tags, strict=True) if found]
    enclosed = [line for line in tagged if line[0] == "<" and line[-1] == ">"]
    is_dense = sum(map(len, tags)) >= _MANY_TAGS and 4 * len(tagged) >= len(lines)
    is_enclosed = 2 * len(enclosed) > len(lines) or (
        len(enclosed) >= _MANY_TAGS // 2 and lines[0][0] == "<"
    )
    return next(found[0] for found in tags if found) if is_dense or is_enclosed else None


def _most(lines: list[str], pattern: re.Pattern[str]) -> bool:
    return 2 * sum(bool(pattern.search(line)) for line in lines) > len(lines)


def _suffix(name: str) -> str:
    return posixpath.splitext(without_compression(name).lower())[1]
