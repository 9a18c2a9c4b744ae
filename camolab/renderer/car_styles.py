"""The proportions of the built-in cars, in metres; x runs forward from the middle."""

from dataclasses import dataclass

Profile = tuple[tuple[float, float], ...]


@dataclass(frozen=True)
class CarStyle:
    """Attributes:
    deck, roof: (x, height) along the top of the lower body, and of the cabin.
    axles: x of the rear and front wheels.
    roof_span: x of the top edges of the rear window and the windscreen.
    pillars: x of the side windows' rear end, then of each pillar between them.
    """

    length: float
    width: float
    clearance: float
    wheel_radius: float
    axles: tuple[float, float]
    deck: Profile
    roof: Profile
    roof_span: tuple[float, float]
    pillars: tuple[float, ...]


STYLES = {
    "sedan": CarStyle(
        length=4.64,
        width=1.84,
        clearance=0.18,
        wheel_radius=0.335,
        axles=(-1.33, 1.44),
        deck=((-2.4, 1.02), (-1.9, 1.07), (-1, 1.03), (0.9, 0.99), (1.7, 0.91), (2.4, 0.72)),
        roof=((-2.1, 0.9), (-1.1, 1.37), (-0.3, 1.46), (0.35, 1.38), (1.35, 0.86)),
        roof_span=(-1.08, 0.33),
        pillars=(-1.42, -1.02, -0.2),
    ),
    "hatchback": CarStyle(
        length=4.16,
        width=1.8,
        clearance=0.18,
        wheel_radius=0.32,
        axles=(-1.33, 1.27),
        deck=((-2.2, 1.06), (-1, 1.04), (0.9, 0.99), (1.5, 0.91), (2.15, 0.72)),
        roof=((-2.15, 0.88), (-1.62, 1.38), (-0.4, 1.49), (0.3, 1.41), (1.3, 0.86)),
        roof_span=(-1.64, 0.28),
        pillars=(-1.38, -1.05, -0.25),
    ),
    "suv": CarStyle(
        length=4.66,
        width=1.92,
        clearance=0.26,
        wheel_radius=0.38,
        axles=(-1.38, 1.42),
        deck=((-2.4, 1.2), (-1, 1.18), (0.9, 1.15), (1.8, 1.08), (2.4, 0.95)),
        roof=((-2.38, 1.0), (-1.92, 1.6), (-0.5, 1.72), (0.38, 1.63), (1.3, 1.03)),
        roof_span=(-1.94, 0.36),
        pillars=(-1.82, -1.1, -0.2),
    ),
}
