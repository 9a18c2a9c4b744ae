"""A stand-in for CARLA 0.9.16 that speaks its wire protocol on loopback, in its own process.

It proves how camolab uses the real client library. It says nothing of Unreal's pictures, physics
or materials. It prints its port. Two extra methods serve the tests: ``reset(faults)`` and
``report()``. The faults are:

    late, dropped: every seventh image comes 0.2 s late, or never
    lag: a camera's new pose shows two ticks after it is set
    blind: no image ever comes
    blocked: vehicles cannot spawn at these points
    version: the version to claim
    die_after: the process ends at this tick
    slow: seconds that each tick takes
    ignore_textures, flip_textures: textures are accepted, and have no effect or show upside down
"""

import asyncio
import contextlib
import os
import struct

import msgpack
import numpy as np

from tests.carla_server.world import SPAWN_POINTS, Actor, Scenery

SETTINGS = [False, False, [False], True, 0.01, 10, 0.0, True, 3000.0, 2000.0, True]
WEATHER = [30.0, 0.0, 0.0, 10.0, 250.0, 33.0, 2.0, 0.75, 0.125, 0.0, 1.0, 0.03125, 0.03125, 0.0]
SENSOR_TYPES = {"depth": 1, "rgb": 13, "instance_segmentation": 15}
WORLD_STREAM, WORLD_STATE, EPISODE = 1, 17, 42
VOID = object()
OPENDRIVE = '<?xml version="1.0"?><OpenDRIVE><header revMajor="1" revMinor="4"/></OpenDRIVE>'


class Refusal(Exception):
    pass


def definitions():
    def attribute(name, kind, value):
        return [name, kind, value, [value], True, False]

    role = attribute("role_name", 4, "none")
    camera = [role, attribute("fov", 3, "90")]
    camera += [attribute("image_size_x", 2, "800"), attribute("image_size_y", 2, "600")]
    kinds = {f"sensor.camera.{kind}": camera for kind in SENSOR_TYPES}
    kinds["vehicle.audi.etron"] = [role, attribute("color", 5, "0,0,200")]
    kinds["vehicle.fixed.colour"] = [role]
    return [
        [uid, name, name.replace(".", ","), found]
        for uid, (name, found) in enumerate(kinds.items(), 1)
    ]


class Server:
    def __init__(self):
        self.scenery, self.streams, self.frame, self.next_id = Scenery(), {}, 100, 50
        self.stream_port = None
        self.rpc_reset({})

    def rpc_reset(self, faults):
        self.faults, self.actors, self.ticks, self.sent, self.moves = faults, {}, 0, 0, []
        self.settings, self.weather, self.calls = list(SETTINGS), list(WEATHER), []
        self.drawn = None, None

    def rpc_report(self):
        is_restored = self.weather == WEATHER and self.settings[:3] == SETTINGS[:3]
        return {
            "actors": len(self.actors),
            "restored": is_restored,
            "ticks": self.ticks,
            "calls": self.calls,
        }

    def token(self, stream):
        return struct.pack("<IHBB16x", stream, self.stream_port, 1, 0)

    def rpc_version(self):
        return self.faults.get("version", "0.9.16")

    def rpc_get_episode_info(self):
        return [EPISODE, [self.token(WORLD_STREAM)]]

    def rpc_get_sensor_token(self, stream):
        return [self.token(stream)]

    def rpc_get_episode_settings(self):
        return self.settings

    def rpc_set_episode_settings(self, settings):
        self.settings = settings
        return self.frame

    def rpc_get_required_files(self, folder):
        return []

    def rpc_query_lights_state(self, endpoint):
        return []

    def rpc_get_map_info(self):
        return ["Carla/Maps/StandIn", [np.array(pose, float).tolist() for pose in SPAWN_POINTS]]

    def rpc_get_map_data(self):
        return OPENDRIVE

    def rpc_get_weather_parameters(self):
        return self.weather

    def rpc_set_weather_parameters(self, weather):
        self.weather = weather
        return VOID

    def rpc_get_actor_definitions(self):
        return definitions()

    def rpc_spawn_actor(self, description, pose):
        is_sensor = description[1].startswith("sensor")
        taken = [SPAWN_POINTS[number] for number in self.faults.get("blocked", ())]
        taken += [actor.pose for actor in self.vehicles.values()]
        if not is_sensor and any(np.linalg.norm(np.subtract(p[0], pose[0])) < 2 for p in taken):
            raise Refusal("Spawn failed because of collision at spawn position")
        self.next_id += 1
        self.actors[self.next_id] = Actor(description, pose, self.next_id * is_sensor)
        return self.describe(self.next_id)

    def describe(self, number):
        actor = self.actors[number]
        token = self.token(actor.stream) if actor.stream else b""
        return [number, 0, actor.description, self.scenery.box, b"", token]

    def rpc_get_actors_by_id(self, numbers):
        return [self.describe(number) for number in numbers if number in self.actors]

    def rpc_get_actor_bounding_box(self, number):
        return self.scenery.box

    def rpc_destroy_actor(self, number):
        return self.actors.pop(number, None) is not None

    def rpc_set_actor_transform(self, number, pose):
        delay = 2 if self.faults.get("lag") and self.actors[number].stream else 0
        self.moves.append((self.frame + delay, self.actors[number], pose))
        return VOID

    def rpc_set_actor_simulate_physics(self, number, enabled):
        return VOID

    def rpc_get_names_of_all_objects(self):
        return ["Road", *(f"BP_Car_C_{number + 9000}" for number in self.vehicles)]

    def rpc_apply_color_texture_to_objects(self, names, parameter, texture):
        width, height, texels = texture
        for name in names * (not self.faults.get("ignore_textures")):
            actor = self.actors[int(name.rpartition("_")[2]) - 9000]
            actor.texture = np.array(texels, float).reshape(height, width, 4)[..., :3]
        return VOID

    def rpc_tick_cue(self):
        self.ticks += 1
        if self.ticks == self.faults.get("die_after"):
            os._exit(1)
        asyncio.get_running_loop().call_later(self.faults.get("slow", 0), self.tick)
        return self.frame + 1

    @property
    def vehicles(self):
        return {number: actor for number, actor in self.actors.items() if not actor.stream}

    def tick(self):
        for due, actor, pose in self.moves:
            if due <= self.frame:
                actor.pose = pose
        self.moves = [move for move in self.moves if move[0] > self.frame]
        self.frame += 1
        step = self.settings[2][-1] or 0.05
        state = struct.pack("<Qdf3iI", EPISODE, 0, step, 0, 0, 0, 0) + b"".join(
            struct.pack("<IB6f90x", number, 1, *np.ravel(actor.pose))
            for number, actor in self.actors.items()
        )
        self.send(WORLD_STREAM, self.header(WORLD_STATE, np.zeros((2, 3))) + state)
        for actor in self.actors.values():
            if actor.stream in self.streams and not self.faults.get("blind"):
                self.send_image(actor)

    def send_image(self, sensor):
        kind, size = sensor.kind.rpartition(".")[2], int(sensor.attributes["image_size_x"])
        state = [
            sensor.pose,
            size,
            self.weather,
            [(a.pose, id(a.texture)) for a in self.vehicles.values()],
        ]
        if self.drawn[0] != state:
            flipped = self.faults.get("flip_textures")
            self.drawn = (
                state,
                self.scenery.draw(sensor, self.vehicles, self.weather, flipped=flipped),
            )
        message = self.header(SENSOR_TYPES[kind], sensor.pose)
        message += (
            struct.pack("<IIf", size, size, float(sensor.attributes["fov"])) + self.drawn[1][kind]
        )
        self.sent += 1
        if self.sent % 7 == 0 and self.faults.get("late"):
            asyncio.get_running_loop().call_later(0.2, self.send, sensor.stream, message)
        elif self.sent % 7 or not self.faults.get("dropped"):
            self.send(sensor.stream, message)

    def header(self, kind, pose):
        return struct.pack("<QQd6f", kind, self.frame, self.frame * 0.05, *np.ravel(pose))

    def send(self, stream, message):
        for writer in self.streams.get(stream, ()):
            writer.write(struct.pack("<I", len(message)) + message)

    async def serve_stream(self, reader, writer):
        with contextlib.suppress(ConnectionError, asyncio.IncompleteReadError):
            (stream,) = struct.unpack("<I", await reader.readexactly(4))
            self.streams.setdefault(stream, []).append(writer)
            try:
                await reader.read()
            finally:
                self.streams[stream].remove(writer)

    async def serve_calls(self, reader, writer):
        unpacker = msgpack.Unpacker(strict_map_key=False)
        with contextlib.suppress(ConnectionError):
            while data := await reader.read(1 << 20):
                unpacker.feed(data)
                for _, number, method, (_, *arguments) in unpacker:
                    writer.write(msgpack.packb([1, number, *self.answer(method, arguments)]))

    def answer(self, method, arguments):
        if not hasattr(self, f"rpc_{method}"):
            return f"unknown method {method}", None
        if method not in self.calls:
            self.calls.append(method)
        try:
            result = getattr(self, f"rpc_{method}")(*arguments)
        except Refusal as refusal:
            return None, [[0, [str(refusal)]]]
        return None, [[False]] if result is VOID else [[1, result]]

    async def run(self):
        streams = await asyncio.start_server(self.serve_stream, "127.0.0.1", 0)
        calls = await asyncio.start_server(self.serve_calls, "127.0.0.1", 0)
        self.stream_port = streams.sockets[0].getsockname()[1]
        print(calls.sockets[0].getsockname()[1], flush=True)
        while True:
            await asyncio.sleep(0.03)
            if not self.settings[0]:
                self.tick()


if __name__ == "__main__":
    asyncio.run(Server().run())
