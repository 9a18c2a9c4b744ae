"""Borrowing a CARLA server, and giving it back as it was."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from camolab.errors import InputError, first_line
from camolab.files import read_json, write_json

ROLE = "camolab"
_STEP = 0.05
_LAST_WAIT = 2.0
_SETTINGS = "synchronous_mode", "fixed_delta_seconds", "no_rendering_mode"
_WEATHER = (
    *("cloudiness", "precipitation", "precipitation_deposits", "wind_intensity"),
    *("sun_azimuth_angle", "sun_altitude_angle", "fog_density", "fog_distance", "fog_falloff"),
    *("wetness", "scattering_intensity", "mie_scattering_scale", "rayleigh_scattering_scale"),
    "dust_storm",
)


def import_carla() -> Any:
    try:
        import carla
    except ImportError as error:
        raise InputError("CARLA's client is missing; install camolab's [carla] extra.") from error
    return carla


def weather_preset(name: str) -> dict[str, float]:
    presets = import_carla().WeatherParameters
    known = {key.lower(): key for key in dir(presets) if key[0].isupper()}
    if name.lower() not in known:
        raise InputError(f"--weather is {name!r}; choose from {', '.join(known.values())}.")
    return _values(getattr(presets, known[name.lower()]), _WEATHER)


def as_pose(transform: Any) -> np.ndarray:
    place, turn = transform.location, transform.rotation
    return np.array([[place.x, place.y, place.z], [turn.pitch, turn.yaw, turn.roll]])


def as_transform(pose: np.ndarray) -> Any:
    carla, (place, turn) = import_carla(), pose.tolist()
    return carla.Transform(carla.Location(*place), carla.Rotation(*turn))


@dataclass(eq=False)
class Session:
    """A world in synchronous mode, and the actors that we put in it."""

    world: Any
    version: str
    actors: list[Any] = field(default_factory=list)

    def blueprint(self, name: str) -> Any:
        library = self.world.get_blueprint_library()
        try:
            return library.find(name)
        except IndexError as error:
            some = ", ".join(sorted(one.id for one in library.filter("vehicle.*"))[:8])
            raise InputError(f"The server has no --blueprint {name}; it has {some}.") from error

    def spawn(self, name: str, pose: np.ndarray, **attributes: object) -> Any | None:
        """None if the place is blocked. Attributes that the blueprint lacks are passed over."""
        blueprint = self.blueprint(name)
        for key, value in (attributes | {"role_name": ROLE}).items():
            if blueprint.has_attribute(key) and blueprint.get_attribute(key).is_modifiable:
                blueprint.set_attribute(key, str(value))
        try:
            # try_spawn_actor would also take a dead server for a blocked place.
            self.actors.append(self.world.spawn_actor(blueprint, as_transform(pose)))
        except RuntimeError as error:
            if "collision" not in str(error):
                raise
            return None
        return self.actors[-1]

    def remove(self, actors: Sequence[Any]) -> None:
        for actor in list(actors):
            if actor.destroy():
                self.actors.remove(actor)

    def set_weather(self, values: dict[str, float]) -> None:
        self.world.set_weather(import_carla().WeatherParameters(**values))

    def apply_settings(self, values: dict[str, Any]) -> None:
        settings = self.world.get_settings()
        for name, value in values.items():
            setattr(settings, name, value)
        self.world.apply_settings(settings)


@contextmanager
def borrow(
    host: str, port: int, *, timeout: float, any_version: bool, record: Path
) -> Iterator[Session]:
    """Actors, weather and settings are put back however the block ends.

    Args:
        record: keeps the server's own state until it is back. If it is there already, the last
            attempt was cut off, and what that left on the server is put right too.
    """
    client = import_carla().Client(host, port)
    client.set_timeout(timeout)
    try:
        session = _connect(client, any_version)
        world = session.world
        was_cut_off = record.exists()
        if not was_cut_off:
            settings, weather = world.get_settings(), world.get_weather()
            write_json(
                record,
                {"settings": _values(settings, _SETTINGS), "weather": _values(weather, _WEATHER)},
            )
        before = read_json(record)
        try:
            session.apply_settings(dict(zip(_SETTINGS, (True, _STEP, False), strict=True)))
            if was_cut_off:
                world.tick()  # A new client learns of actors only from a tick.
                session.actors += [
                    a for a in world.get_actors() if a.attributes.get("role_name") == ROLE
                ]
                session.remove(session.actors)
            yield session
        finally:
            is_restored = _restore(client, session, before, timeout)
            if is_restored:
                record.unlink()
    except RuntimeError as error:
        is_silent = str(error).startswith("time-out")
        cause = (
            f"did not answer within {timeout:g} s" if is_silent else f"failed ({first_line(error)})"
        )
        raise InputError(
            f"The CARLA server at {host}:{port} {cause}. Check that it is running, or raise "
            "--timeout; --resume keeps the finished frames."
        ) from error
    if not is_restored:
        raise InputError(f"The server at {host}:{port} could not be put back; run with --resume.")


def _connect(client: Any, any_version: bool) -> Session:
    # With another version, get_world can abort the whole process.
    ours, theirs = client.get_client_version(), client.get_server_version()
    if ours != theirs and not any_version:
        raise InputError(
            f"The server is CARLA {theirs} and the client {ours}; use the same version, or give "
            "--any-version for a source build of it."
        )
    return Session(client.get_world(), theirs)


def _restore(client: Any, session: Session, before: dict[str, Any], timeout: float) -> bool:
    """Each step is tried whatever became of the last, with a short wait for a silent server."""

    def attempt(step: Callable[..., object], *arguments: object) -> bool:
        try:
            step(*arguments)
        except RuntimeError:
            client.set_timeout(min(timeout, _LAST_WAIT))
            return False
        return True

    attempt(client.get_server_version)
    sensors = [actor for actor in session.actors if getattr(actor, "is_listening", False)]
    done = [attempt(sensor.stop) for sensor in sensors]
    done += [attempt(session.remove, [actor]) for actor in session.actors[::-1]]
    done += [attempt(session.set_weather, before["weather"])]
    done += [attempt(session.apply_settings, before["settings"])]
    return all(done) and not session.actors


def _values(source: Any, names: Sequence[str]) -> dict[str, Any]:
    return {name: getattr(source, name) for name in names}
