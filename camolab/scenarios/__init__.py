"""What a camera sees: scenes, sets of views and camera transforms."""

from camolab.scenarios.loading import load_scene
from camolab.scenarios.scene import Scene, Split, Stage
from camolab.scenarios.street import Street
from camolab.scenarios.transforms import CameraJitter
from camolab.scenarios.views import Shot, Viewpoints, ViewSet

__all__ = [
    "CameraJitter",
    "Scene",
    "Shot",
    "Split",
    "Stage",
    "Street",
    "ViewSet",
    "Viewpoints",
    "load_scene",
]
