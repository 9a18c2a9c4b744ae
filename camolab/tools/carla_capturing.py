"""``camolab carla capture``, and the walk over places, weathers and poses that it shares."""

from collections.abc import Callable, Mapping
from dataclasses import asdict
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from camolab.errors import InputError, check_range
from camolab.files import PathLike
from camolab.scenarios.carla.coordinates import from_camera
from camolab.scenarios.carla.frames import DARK, LIGHT, Frame, write_frame
from camolab.scenarios.carla.rig import Rig
from camolab.scenarios.carla.session import as_pose, borrow, weather_preset
from camolab.scenarios.carla.stand import Stand
from camolab.tools import folders, resuming
from camolab.tools.folders import Result
from camolab.tools.keywords import normalise
from camolab.tools.report import Section, publish_sections
from camolab.tools.settings import CaptureSettings, ServerSettings

FRAMES = "frames"
_LEAST_PIXELS = 30


def capture_carla(
    out: PathLike | None = None, *, resume: bool = False, progress: bool = False, **given: Any
) -> Result:
    """Record a vehicle in CARLA, as a folder for ``--scene``.

    Args:
        given: fields of :class:`~camolab.tools.settings.CaptureSettings`.
    """
    values, _ = normalise(CaptureSettings, given)
    with folders.claim(out, "capture", resume=resume) as folder:
        start = resuming.begin(folder, CaptureSettings, values, resume)
        if start.finished:
            return start.finished
        settings = start.settings
        greys = {"dark": DARK, "light": LIGHT}
        copies = {k: (settings.blueprint, {"color": f"{v},{v},{v}"}) for k, v in greys.items()}
        metrics = walk(folder, settings, start.fingerprints, copies, lambda stand: None, progress)
        frames = stored_frames(folder)
        shown = [
            (frame.name, frame.pixels().pictures["light"])
            for frame in frames[:: -(-len(frames) // 12)]
        ]
        metrics["notes"].append(f"Stored {len(frames)} frames; use them with --scene {folder}.")
        return publish_sections(
            folder, "carla capture", metrics, [Section("Some frames", pictures=shown)]
        )


def stored_frames(folder: Path) -> list[Frame]:
    return [Frame(path) for path in sorted((folder / FRAMES).glob("[!.]*.npz"))]


def walk(
    folder: Path,
    settings: ServerSettings,
    began_with: list[str] | None,
    copies: Mapping[str, tuple[str, dict]],
    prepare: Callable[[Stand], None],
    progress: bool,
    subject: str = "",
) -> dict[str, Any]:
    """Store each frame that ``folder`` lacks.

    Args:
        began_with: the map and ``subject`` of an earlier attempt.
        prepare: called at each place before its first frame.
    """
    grid = settings.grid_levels()
    weathers = {name: weather_preset(name) for name in settings.weather}
    poses = list(product(grid["distances"], grid["pitches"], grid["yaws"]))
    blocked, hidden = [], 0
    with borrow(
        settings.host,
        settings.port,
        timeout=settings.timeout,
        any_version=settings.any_version,
        record=folder / "server.json",
    ) as session:
        town = session.world.get_map()
        places = [as_pose(point) for point in town.get_spawn_points()]
        for number in settings.spawn:
            check_range("--spawn", number, 0, len(places) - 1)
        for blueprint, _ in copies.values():
            session.blueprint(blueprint)
        if began_with and began_with != [town.name, subject]:
            raise InputError(
                f"{folder} began on {began_with[0]}, or with another paint; choose another --out."
            )
        resuming.write_settings(folder, settings, [town.name, subject])
        rig = Rig(
            session,
            size=settings.size,
            fov=settings.fov,
            settle=settings.settle,
            timeout=settings.timeout,
        )
        total = len(set(settings.spawn)) * len(weathers) * len(poses)
        with tqdm(
            desc="capturing",
            total=total,
            initial=len(stored_frames(folder)),
            unit="frame",
            disable=not progress,
        ) as bar:
            for number in dict.fromkeys(settings.spawn):
                jobs = {
                    folder / FRAMES / f"spawn{number:03}-{weather}-{index:05}.npz": (weather, pose)
                    for weather, (index, pose) in product(weathers, enumerate(poses))
                }
                jobs = {path: job for path, job in jobs.items() if not path.exists()}
                stand = Stand.build(session, rig, places[number], copies) if jobs else None
                if stand is None:
                    blocked += [number] * bool(jobs)
                    continue
                session.set_weather(weather_preset("ClearNoon"))
                prepare(stand)
                for path, (weather, pose) in jobs.items():
                    session.set_weather(weathers[weather])
                    about = {"map": town.name, "spawn": number, "weather": weathers[weather]}
                    hidden += not _store(path, stand, pose, about)
                    bar.update()
                stand.clear()
    notes = [f"Spawn point {number} was blocked, and was left out." for number in blocked]
    notes += [f"{hidden} poses could not see the vehicle, and were left out."] * bool(hidden)
    count = len(stored_frames(folder))
    if not count:
        raise InputError(
            f"No frame was stored. {' '.join(notes)} Choose another --spawn and --out."
        )
    server = {"version": session.version, "map": town.name}
    counts = {"frames": count, "hidden": hidden, "blocked": blocked, "retakes": rig.retakes}
    return counts | {"server": server, "notes": notes, "settings": asdict(settings)}


def _store(
    path: Path, stand: Stand, pose: tuple[float, float, float], about: dict[str, Any]
) -> bool:
    camera = stand.camera(*pose)
    pixels = stand.photograph(camera)
    if pixels.mask.sum() < _LEAST_PIXELS:
        return False
    pictures = pixels.pictures
    if (
        "dark" in pictures
        and np.abs(pictures["light"].astype(int) - pictures["dark"])[pixels.mask > 0].mean() < 2
    ):
        del pictures["dark"]  # This vehicle's colour is fixed, so its light cannot be measured.
    poses = {"camera": from_camera(camera, stand.origin).tolist(), "vehicle": stand.origin.tolist()}
    sun = {name: about["weather"][f"sun_{name}_angle"] for name in ("azimuth", "altitude")}
    shot = dict(zip(("distance", "pitch", "yaw"), pose, strict=True))
    write_frame(
        path,
        pixels,
        about | poses | shot | {"fov": camera.fov, "sun": sun, "size_m": stand.size.tolist()},
    )
    return True
