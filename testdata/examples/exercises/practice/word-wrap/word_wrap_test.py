from word_wrap import wrap


def test_fills_lines():
    assert wrap("a bb ccc dd", 6) == ["a bb", "ccc dd"]


def test_empty_text():
    assert wrap("", 5) == []
