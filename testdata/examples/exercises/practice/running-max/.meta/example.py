def running_max(values: list[int]) -> list[int]:
    peaks: list[int] = []
    for value in values:
        peaks.append(max(value, peaks[-1]) if peaks else value)
    return peaks
