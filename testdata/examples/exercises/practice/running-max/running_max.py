def running_max(values: list[int]) -> list[int]:
    raise NotImplementedError
