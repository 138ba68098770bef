from running_max import running_max


def test_keeps_the_peak():
    assert running_max([2, 1, 5, 3]) == [2, 2, 5, 5]


def test_negative_values():
    assert running_max([-3, -4]) == [-3, -3]
