"""Which of several upgrades do the harm."""

from collections.abc import Callable, Sequence

Group = tuple[str, ...]


def faults(packages: Sequence[str], harmful: Callable[[Group], bool]) -> list[Group]:
    """Each package that harms alone, and each smallest group that harms only together.

    The packages in no group were tried together, and did no harm.
    """
    found: list[Group] = []
    rest = tuple(packages)
    while rest and harmful(rest):
        alone: list[Group] = [(name,) for name in rest if harmful((name,))]
        found += alone or [_smallest(rest, harmful)]
        rest = tuple(name for name in rest if not any(name in group for group in found))
    return found


def _smallest(group: Group, harmful: Callable[[Group], bool]) -> Group:
    for name in group:
        if (without := tuple(each for each in group if each != name)) and harmful(without):
            group = without
    return group
