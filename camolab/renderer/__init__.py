"""Meshes, paint layout, cameras, visibility, shading and export. It knows nothing of attacks."""

from camolab.renderer.camera import Camera
from camolab.renderer.export import export_vehicle
from camolab.renderer.layout import Canvas, Layout
from camolab.renderer.lighting import Light
from camolab.renderer.mesh import Material, Mesh
from camolab.renderer.mipmap import Mipmap
from camolab.renderer.vehicle import Vehicle, load_vehicle
from camolab.renderer.view import View, capture

__all__ = [
    "Camera",
    "Canvas",
    "Layout",
    "Light",
    "Material",
    "Mesh",
    "Mipmap",
    "Vehicle",
    "View",
    "capture",
    "export_vehicle",
    "load_vehicle",
]
