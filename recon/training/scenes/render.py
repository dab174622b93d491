"""Pictures of a world, with their exact depth."""

import functools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from recon.scene.camera import Camera
from recon.training.scenes import shader
from recon.training.scenes.culling import between_planes, shortlists
from recon.training.scenes.world import Vector, World

CENTRE_WEIGHT = 0.6  # Of a pixel's colour; its four corners share the rest.
CUDA_BLOCK = 8


@dataclass(frozen=True, eq=False)
class RenderedView:
    image: np.ndarray  # (H, W, 3) uint8 RGB
    depth: np.ndarray  # (H, W) float32, along z at the pixels' centres; 0 where nothing is.
    camera: Camera


def look_at(eye: Vector, target: Vector, focal: float, size: tuple[int, int]) -> Camera:
    """An upright camera; `focal` is in pixels and `size` is (height, width)."""
    forward = np.subtract(target, eye) / math.dist(target, eye)
    right = np.cross((0, 1, 0), forward)
    right /= np.linalg.norm(right)
    extrinsics = np.eye(4)
    extrinsics[:3, :3] = right, np.cross(forward, right), forward
    extrinsics[:3, 3] = -extrinsics[:3, :3] @ eye
    height, width = size
    intrinsics = np.array([[focal, 0, (width - 1) / 2], [0, focal, (height - 1) / 2], [0, 0, 1]])
    return Camera(intrinsics, extrinsics, size)


def render(world: World, camera: Camera, *, cuda: bool = False) -> RenderedView:
    """What `camera` sees. With `cuda`, numba-cuda draws it if that is installed and has a GPU."""
    lighting, (height, width) = world.lighting, camera.size
    lights = np.array([(*x.direction, *x.colour, x.penumbra) for x in lighting.lights], float)
    lights = lights.reshape(-1, 7)
    lights[:, :3] /= np.linalg.norm(lights[:, :3], axis=1, keepdims=True)
    rays = camera.pose[:3, :3] @ np.linalg.inv(camera.intrinsics)
    geometry = camera.centre, rays, camera.intrinsics[0, 0], *world.depth_range
    look = lighting.ambient, lighting.occlusion, lighting.sky, world.fade
    shot = np.array([(*geometry, *look)], shader.SHOT)
    samples = np.empty((2, height + 1, width + 1, 4), np.float32)
    draw = (cuda and _cuda_draw()) or shader.draw
    draw(world.solids, _tiles(world, camera), world.textures, lights, shot, samples)
    centres, corners = samples[0, :-1, :-1], samples[1, ..., :3]
    corners = corners[:-1] + corners[1:]
    corners = corners[:, :-1] + corners[:, 1:]
    colour = 255 * CENTRE_WEIGHT * centres[..., :3] + 255 * (1 - CENTRE_WEIGHT) / 4 * corners
    image = np.rint(colour.clip(0, 255)).astype(np.uint8)
    return RenderedView(image, centres[..., 3].copy(), camera)


def _tiles(world: World, camera: Camera) -> np.ndarray:
    """(rows, columns, N): the shortlist of solids for each tile of the picture."""
    projection = camera.intrinsics @ camera.extrinsics[:3, :3]
    bands = []
    for axis, length in zip((1, 0), camera.size, strict=True):
        edges = shader.TILE * np.arange(length // shader.TILE + 2) - 0.75
        normals = projection[axis] - edges[:, None] * projection[2]
        bands.append(between_planes(world.solids, camera.centre, normals))
    return shortlists(bands[0][:, None] & bands[1])


@functools.cache
def _cuda_draw() -> Any:
    """`shader.draw` for a GPU, or None where numba cannot use one."""
    try:
        from numba import cuda
    except (ImportError, AttributeError):  # numba-cuda 0.30 needs a name that NumPy 2.5 lacks.
        return None
    if not cuda.is_available():
        return None

    @cuda.jit(fastmath=True)
    def on_gpu(solids: Any, tiles: Any, textures: Any, lights: Any, shot: Any, out: Any) -> None:
        x, y, layer = cuda.grid(3)
        if y < out.shape[1] and x < out.shape[2]:
            shader.sample(solids, tiles, textures, lights, shot, layer, y, x, out)

    resident: list[Any] = [None, None]  # The last textures, and their copy on the GPU.

    def draw(
        solids: Any, tiles: Any, textures: Any, lights: Any, shot: Any, out: np.ndarray
    ) -> None:
        if resident[0] is not textures:
            resident[:] = textures, cuda.to_device(textures)
        blocks = (*(math.ceil(side / CUDA_BLOCK) for side in out.shape[2:0:-1]), 2)
        result = cuda.device_array_like(out)
        on_gpu[blocks, (CUDA_BLOCK, CUDA_BLOCK, 1)](
            *map(cuda.to_device, (solids, tiles)),
            resident[1],
            *map(cuda.to_device, (lights, shot)),
            result,
        )
        result.copy_to_host(out)

    return draw
