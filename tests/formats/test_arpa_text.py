import numpy as np
import pyarrow as pa
import pytest

import gramloom
from gramloom.formats.arpa import arpa_text


def test_numbers_and_words_are_written_as_python_would():
    random = np.random.default_rng(0)
    tokens = ["é" * (size // 2) + "x" * (size % 2) for size in range(1, 41)]
    edges = [0, -1e-9, 4e-7, -10, 10, -9.9999999, -99, -np.inf, 1e9]
    numbers = np.float32([*edges, *random.normal(size=991) * 10.0 ** random.integers(-6, 2, 991)])
    parts = {
        1: (random.integers(40, size=(500, 1), dtype=np.int32), numbers[:500], numbers[500:]),
        2: (random.integers(40, size=(500, 2), dtype=np.int32), numbers[500:], numbers[:0]),
    }

    def printed(value):
        text = f"{np.clip(float(value), -99, 99):.6f}"
        return text if float(text) else "0"

    expected = ["\\data\\", "ngram 1=500", "ngram 2=500"]
    for order, (words, logs, backoffs) in parts.items():
        expected += ["", f"\\{order}-grams:"]
        for row, ids in enumerate(words):
            cells = [printed(logs[row]), " ".join(tokens[word] for word in ids)]
            expected.append("\t".join([*cells, *map(printed, backoffs[row : row + 1])]))
    text = b"".join(arpa_text(pa.array(tokens), [500, 500], lambda order: [parts[order]]))
    assert text.decode().split("\n") == [*expected, "", "\\end\\", ""]


@pytest.mark.parametrize(("item", "fault"), [("Red Mug", "white space"), ("<s>", "of its own")])
def test_an_id_that_is_no_word_is_refused(prepare, write, tmp_path, item, fault):
    log = write(f"user,page\n1,a\n1,{item}\n", "log.csv")
    dataset = prepare(log, group_field="user", item_field="page", baskets=True)
    with pytest.raises(gramloom.InputError, match=f"'{item}' .* {fault}"):
        gramloom.export(dataset, tmp_path / "lm.arpa", format="arpa")
    assert not (tmp_path / "lm.arpa").exists()
