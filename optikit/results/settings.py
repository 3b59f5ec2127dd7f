"""Names a run's settings by what sets them apart from those of other runs."""

from collections.abc import Mapping, Sequence

from optikit.core.storage import Json, digest

# A longer value, such as a system message, is named by its hash.
MAX_SHOWN = 30


def differences(own: Mapping[str, Json], others: Sequence[Mapping[str, Json]]) -> list[str]:
    """Return a few words for each setting in which `own` differs from any of `others`."""

    def words(key: str, value: Json) -> str:
        shown = value if len(str(value)) <= MAX_SHOWN else digest(value)[:4]
        return str(value) if key == "model" else f"{key.replace('_', ' ')} {shown}"

    return [words(key, x) for key, x in own.items() if any(other.get(key) != x for other in others)]
