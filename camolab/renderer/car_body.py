"""The shell of a built-in car, and the glass, lights and trim cut into it."""

from collections.abc import Iterator

import numpy as np
from scipy.interpolate import PchipInterpolator

from camolab.renderer.car_styles import CarStyle
from camolab.renderer.modelling import Field, grid_triangles, shrink_wrap, smooth_max

Detail = tuple[str, list[Field]]
ARCH_GAP = 0.045
_CELL = 0.055


class Body:
    """The left half of the shell: a lower body and a cabin, blended."""

    def __init__(self, style: CarStyle) -> None:
        self.style = style
        self.nose, self.side = style.length / 2, style.width / 2
        self._deck = PchipInterpolator(*zip(*style.deck, strict=True))
        self._roof = PchipInterpolator(*zip(*style.roof, strict=True))
        self.belt = float(self._deck(0)) - 0.06
        self.cowl = style.roof[-1][0] - 0.38

    def above_deck(self, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
        crease = 0.016 * np.tanh((y - 0.62 + 0.1 * x) / 0.05) * (x - self.cowl).clip(0, 0.5)
        return z - self._deck(x.clip(-self.nose, self.nose)) + 0.085 * (y / self.side) ** 2 + crease

    def above_roof(self, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
        swept = self.swept(x, y).clip(self.style.roof[0][0], self.style.roof[-1][0])
        return (z - self._roof(swept) + 0.1 * y**2) / np.hypot(1, self._roof(swept, 1))

    def swept(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """x along lines that bow as the windscreen and the rear window do."""
        return x + 0.2 * y**2 * np.tanh(2 * (x + 0.4))

    def beside_cabin(self, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
        return np.abs(y) - (self.side - 0.085 - 0.4 * (z - self.belt) - 0.022 * (x + 0.1) ** 2)

    def from_axle(self, x: np.ndarray, z: np.ndarray) -> np.ndarray:
        rear, front = self.style.axles
        along = np.minimum(np.abs(x - rear), np.abs(x - front))
        return np.hypot(along, (z - self.style.wheel_radius).clip(0))

    def solid(self, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
        waist = 0.62 * self.belt
        flare = 0.028 * np.exp(-(((self.from_axle(x, z) - self.style.wheel_radius) / 0.15) ** 2))
        shoulder = 0.012 * np.exp(-(((z - self.belt + 0.14 + 0.02 * x) / 0.04) ** 2))
        flank = self.side - 0.025 - 0.3 * (z - waist) ** 2 - 0.07 * (x / self.nose) ** 4
        bumper = 0.025 * np.exp(-(((z - 0.5 * self.belt) / 0.1) ** 2))
        end = self.nose - 0.025 - 0.24 * np.abs(y / self.side) ** 2.6 - 0.36 * (z - waist) ** 2
        lower = smooth_max(np.abs(y) - flank - flare - shoulder, np.abs(x) - end - bumper, 0.2)
        lower = smooth_max(lower, self.above_deck(x, y, z), 0.09)
        floor = self.style.clearance + 0.08 * (x / self.nose) ** 6
        lower = smooth_max(lower, floor - z, 0.05)
        cabin = smooth_max(self.above_roof(x, y, z), self.beside_cabin(x, y, z), 0.08)
        cabin = np.maximum(cabin, np.maximum(self.belt - 0.15 - z, np.abs(x) - end + 0.04))
        cabin = np.maximum(cabin, x - self.style.roof[-1][0])
        return -smooth_max(-lower, -cabin, 0.03)

    def shell(self) -> np.ndarray:
        """A half box, drawn in on to the solid."""
        top = max(height for _, height in self.style.roof) + 0.05
        spans = [(-self.nose - 0.05, self.nose + 0.05), (0, self.side + 0.05), (0.05, top)]
        ticks = [np.linspace(a, b, round((b - a) / _CELL)) for a, b in spans]
        sides = []
        for axis, end in ((0, 0), (0, -1), (1, -1), (2, 0), (2, -1)):
            lines = [tick[[end]] if index == axis else tick for index, tick in enumerate(ticks)]
            outside = np.stack(np.meshgrid(*lines, indexing="ij"), -1).squeeze(axis)
            inside = outside * (0.8, 0.2, 0.15) + (0, 0, 0.42)
            sides.append(grid_triangles(shrink_wrap(self.solid, inside, outside)))
        return np.concatenate(sides)

    def details(self) -> Iterator[Detail]:
        """Regions and their materials. Where two overlap, the first wins."""
        radius = self.style.wheel_radius + ARCH_GAP
        yield "opening", [lambda x, y, z: self.from_axle(x, z) - radius, lambda x, y, z: 0.55 - y]
        yield from self._windows()
        yield from self._front()
        yield from self._rear()
        yield (
            "plastic",
            [lambda x, y, z: z - self.style.clearance - 0.06 - 0.1 * (x / self.nose) ** 6],
        )
        yield from self._panel_gaps()

    def _windows(self) -> Iterator[Detail]:
        back, *pillars = self.style.pillars

        def side_window(margin: float) -> list[Field]:
            return [
                lambda x, y, z: self.belt + 0.055 - 0.022 * x - margin - z,
                lambda x, y, z: self.above_roof(x, y, z) + 0.07 - margin,
                lambda x, y, z: back + 0.3 * (z - self.belt) - margin - x,
                lambda x, y, z: -0.05 - self.beside_cabin(x, y, z),
            ]

        for pillar in pillars:
            yield "trim", [*side_window(0), *_between(0, pillar - 0.035, pillar + 0.035)]
        yield "glass", side_window(0)
        yield "trim", side_window(0.016)
        rear, front = self.style.roof_span
        screen: list[Field] = [
            lambda x, y, z: 0.035 - self.above_deck(x, y, z),
            lambda x, y, z: self.beside_cabin(x, y, z) + 0.075,
        ]
        yield "glass", [*screen, lambda x, y, z: front - self.swept(x, y)]
        yield "glass", [*screen, lambda x, y, z: self.swept(x, y) - rear]

    def _front(self) -> Iterator[Detail]:
        level, low = float(self._deck(self.nose)) - 0.125, self.style.clearance

        def ahead(x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
            return self.nose - 0.52 - x

        def headlight(margin: float) -> list[Field]:
            return [
                ahead,
                lambda x, y, z: 0.47 - margin + 0.3 * (z - level) - y,
                lambda x, y, z: level - 0.05 - margin + 0.9 * (self.nose - x) ** 2 - z,
                lambda x, y, z: z - level - 0.015 - margin - 0.33 * (self.nose - x),
            ]

        yield "lens", headlight(-0.016)
        yield "headlight", headlight(0)
        yield "trim", headlight(0.012)
        yield "plate", [ahead, *_between(1, -1, 0.22), *_between(2, low + 0.14, low + 0.23)]
        grille: list[Field] = [ahead, lambda x, y, z: y - 0.4 - 0.3 * (z - level)]
        for slat in (level - 0.075, level - 0.02):
            yield "chrome", [*grille, *_between(2, slat, slat + 0.012)]
        yield "plastic", [*grille, *_between(2, level - 0.12, level + 0.025)]
        intake = _between(2, low + 0.12, low + 0.25)
        yield "plastic", [ahead, *intake, lambda x, y, z: y - 0.52 + 0.7 * (z - low - 0.12)]
        yield "plastic", [ahead, *intake, *_between(1, 0.6, 0.77)]

    def _rear(self) -> Iterator[Detail]:
        level = float(self._deck(-self.nose)) - 0.2

        def behind(x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
            return x + self.nose - 0.48 + 1.2 * (level - z)

        yield "taillight", [behind, *_between(1, 0.4, 2), *_between(2, level - 0.05, level + 0.065)]
        yield "taillight", [behind, *_between(2, level + 0.025, level + 0.05)]
        plate = level - 0.17, level - 0.06
        yield "plate", [behind, *_between(1, -1, 0.25), *_between(2, *plate)]
        yield (
            "plastic",
            [behind, *_between(1, -1, 0.27), *_between(2, plate[0] - 0.02, plate[1] + 0.02)],
        )
        valance = self.style.clearance + 0.22
        yield (
            "plastic",
            [*_between(0, -9, 0.4 - self.nose), lambda x, y, z: z - valance + 0.15 * y**4],
        )

    def _panel_gaps(self) -> Iterator[Detail]:
        flank = [*_between(1, 0.7, 2), *_between(2, self.style.clearance + 0.1, self.belt + 0.05)]
        *_, rear, middle = self.style.pillars
        for gap in (rear, middle, self.cowl - 0.04):
            yield "plastic", [*_between(0, gap - 0.004, gap + 0.004), *flank]
        on_deck: list[Field] = [lambda x, y, z: np.abs(self.above_deck(x, y, z)) - 0.04]

        def outside_bonnet(x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
            return smooth_max(y - 0.8 + 0.07 * x, x - self.nose + 0.17 + 0.5 * y**2, 0.25)

        yield (
            "plastic",
            [
                *_between(0, self.cowl - 0.1, 9),
                *on_deck,
                lambda x, y, z: outside_bonnet(x, y, z) - 0.005,
                lambda x, y, z: -outside_bonnet(x, y, z) - 0.005,
            ],
        )
        wiper_well = self.style.roof[-1][0] - 0.08
        yield (
            "plastic",
            [
                *_between(0, self.cowl - 0.1, 9),
                *on_deck,
                outside_bonnet,
                lambda x, y, z: self.swept(x, y) - wiper_well,
            ],
        )
        rear, front = self.style.roof_span
        yield (
            "trim",
            [*_between(2, self.belt + 0.3, 9), *_between(0, rear, front), *_between(1, 0.5, 0.52)],
        )


def _between(axis: int, low: float, high: float) -> list[Field]:
    return [lambda *point: low - point[axis], lambda *point: point[axis] - high]
