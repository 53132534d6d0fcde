"""Installs the four top-level folders under the one import name `gramloom`.

`pipelines`, `trainer` and `schemas` would collide with other distributions and with users' own
files. The links inside `gramloom/` are for type checkers and editors; no install depends on them.
"""

from setuptools import find_packages, setup

PARTS = ("pipelines", "trainer", "schemas")

setup(
    package_dir={"gramloom": "gramloom"} | {f"gramloom.{part}": part for part in PARTS},
    packages=sorted(
        {*find_packages(include=["gramloom*"])}
        | {f"gramloom.{name}" for name in find_packages(include=[f"{part}*" for part in PARTS])}
    ),
    package_data={"gramloom": ["py.typed"], "gramloom.pictures": ["report.html"]},
)
