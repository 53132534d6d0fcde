"""Writing Parquet files of numbers, in a fraction of the time that Arrow's general writer takes.

N-grams and triples are hundreds of millions of small integers. Arrow packs them one at a time, and
works out the nesting of a list value by value. `pages.py` does both in bulk, and `files.py` puts the
standard headers round the result. Reading is left to Arrow.
"""
