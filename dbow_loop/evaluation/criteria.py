"""What counts as a loop. The command line reads the defaults, so this file imports nothing heavy."""

from dataclasses import dataclass

from dbow_loop.errors import InputError


@dataclass(frozen=True)
class Criteria:
    distance: float | None = None  # metres; None to derive it from the speed
    angle: float = 30.0  # degrees
    band: float = 4.0  # times both, up to which a pair of poses is not false
    band_frames: int = 5  # the same for listed pairs
    recent: float = 10.0  # seconds

    def __post_init__(self) -> None:
        limits = {
            "distance": (0.001, 1e6),
            "angle": (0.1, 180),
            "band": (1, 1000),
            "band_frames": (0, 1000),
            "recent": (0, 86400),
        }
        for name, (low, high) in limits.items():
            value = getattr(self, name)
            if value is not None and not low <= value <= high:
                raise InputError(f"--{name.replace('_', '-')} must be from {low:g} to {high:g}, not {value}")
