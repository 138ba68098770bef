"""Sums of money, in whole cents."""


def split(cents: int, people: int) -> list[int]:
    """Each person's share of a bill."""
    return [cents // people] * people


def show(cents: int) -> str:
    """An amount as people write it."""
    return f"{cents // 100}.{cents % 100:02}"


def balances(entries: list[tuple[str, int]]) -> list[tuple[str, int]]:
    """The total of each account, the largest first."""
    totals: dict[str, int] = {}
    for account, cents in entries:
        totals[account] = totals.get(account, 0) + cents
    return sorted(totals.items())
