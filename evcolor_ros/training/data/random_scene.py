"""Random scenes that can be drawn at any instant: a background and three layers of movers.

Time here is in key-frame intervals, with the key-frame at 0.
"""

import math
from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, grid_sample

from evcolor_ros.synthesis.models.image_ops import luma, warp
from evcolor_ros.training.data.assets import SIDE, Assets
from evcolor_ros.training.data.sampler import BatchSampler

_MOVERS = 3


class Trajectory:
    """A drifting, swaying homography and brightness."""

    def __init__(self, draw: BatchSampler, pixels: Tensor, deformation: float) -> None:
        """`pixels` is about how far things travel in one interval."""
        # Shift x and y, turn, zoom, squash, shear, tilt x and y, brightness.
        reach = torch.tensor([1, 0.7, 0.007, 0.006, 0.004, 0.005, 6e-5, 6e-5, 0.003], device=draw.device)
        reach[2:] *= deformation
        reach = pixels[:, None] * reach * torch.cat([draw.chance(0.9, 2), draw.chance(0.45, 7)], dim=1)
        swaying = draw.chance(0.5, 1) * draw.uniform(0, 1, 1)
        self._drift = reach * draw.normal(1, 9) * (1 - swaying)
        self._rate = draw.log_uniform(1.5, 14, 2, 1) * draw.uniform(0.7, 1.3, 2, 9)
        self._sway = reach[:, None] * draw.normal(1.5, 2, 9) * (swaying[:, None] + 0.1) / self._rate.pow(0.8)
        self._phase = draw.uniform(0, 2 * math.pi, 2, 9)

    def pose(self, time: Tensor) -> Tensor:
        swing = (self._rate * time[:, None, None] + self._phase).sin() - self._phase.sin()
        return self._drift * time[:, None] + (self._sway * swing).sum(1)


class Scenes:
    def __init__(self, materials: Assets, draw: BatchSampler, size: int) -> None:
        self._size = size
        axis = torch.arange(size, device=draw.device) - (size - 1) / 2
        self._points = torch.stack([*torch.meshgrid(axis, axis, indexing="xy"), torch.ones_like(axis).expand(size, -1)])

        filmed = draw.chance(0.7)
        clip = materials.clips[draw.index(len(materials.clips))]
        still = materials.textures[draw.index(len(materials.textures))]
        background = torch.where(filmed.view(-1, 1, 1, 1, 1) > 0, clip, still[:, None]).transpose(1, 2)
        self._background = _recoloured(background.flatten(2, 3), draw).view(background.shape)
        self._playback = filmed * draw.chance(0.4) * draw.uniform(-1, 1)
        self._light_changes = draw.chance(0.3) * draw.uniform(0, 2)
        self._movers = [_mover(materials, draw, share) for share in (0.85, 0.6, 0.35)]

        self._camera = Trajectory(draw, draw.chance(0.6) * draw.log_uniform(2, 60), deformation=1)
        self._paths = [Trajectory(draw, draw.chance(0.85) * draw.log_uniform(3, 60), 2) for _ in range(_MOVERS)]
        self._parallax = draw.uniform(0.8, 1.8, _MOVERS, 1)
        self._placements = [
            _placement(draw, size, 0.8, 1.55, roam=0.4),
            *(_placement(draw, size) for _ in self._movers),
        ]
        self._ripple = draw.chance(0.4, 1, 1, 1) * draw.uniform(0, 6 / SIDE, 1, 1, 1)
        self._ripple_waves, self._ripple_rate = draw.uniform(5, 40, 1, 1, 2), draw.normal(4, 1, 1, 2)

    def picture(self, time: Tensor, offset: Tensor | None = None) -> Tensor:
        """RGB from about 0 to 1, optionally as seen by a camera that is `offset` pixels to the side."""
        layers = self._layers(time, offset)
        picture = next(layers)
        for layer in layers:
            picture = picture.lerp(layer[:, :3], layer[:, 3:])
        return picture

    def flow(self, time: Tensor) -> Tensor:
        """At quarter size: how far away each pixel was at time 0, and 1 where it was in sight and moved rigidly."""
        points, start = avg_pool2d(self._points, 4), torch.zeros_like(time)
        pairs = zip(self._homographies(start), self._homographies(time), strict=True)
        origins = torch.stack([_project(torch.linalg.solve_ex(then, now)[0], points) for (then, _), (now, _) in pairs])
        top = self._top_layer(time)
        origin = origins.gather(0, top[None, :, 0, :, :, None].expand(1, *origins.shape[1:]).long())[0]
        flow = (origin.permute(0, 3, 1, 2) - points[:2]).nan_to_num().clamp(-200, 200)
        in_sight = (warp(self._top_layer(start), flow / 4) - top).abs() < 0.4
        rigid = (top > 0) | (self._playback == 0).view(-1, 1, 1, 1)
        return torch.cat([flow, in_sight & rigid], dim=1)

    def _top_layer(self, time: Tensor) -> Tensor:
        _, *movers = self._layers(time, None)
        covers = [number * (avg_pool2d(layer[:, 3:], 4) > 0.5) for number, layer in enumerate(movers, 1)]
        return torch.stack(covers).amax(0).float()

    def _homographies(self, time: Tensor) -> list[tuple[Tensor, Tensor]]:
        camera = self._camera.pose(time)
        poses = [camera, *(path.pose(time) + self._parallax[:, i] * camera for i, path in enumerate(self._paths))]
        return [(at @ _homography(pose), pose[:, 8]) for at, pose in zip(self._placements, poses, strict=True)]

    def _layers(self, time: Tensor, offset: Tensor | None) -> Iterator[Tensor]:
        for index, (homography, brightness) in enumerate(self._homographies(time)):
            if offset is not None:
                homography[:, :, 2] += (homography[:, :, :2] @ offset[..., None])[..., 0]
            grid = _project(homography, self._points)
            if index == 0:
                moment = (self._playback * time).view(-1, 1, 1, 1).expand(*grid.shape[:3], 1)
                volume = torch.cat([grid, moment], dim=3)[:, None]
                layer = grid_sample(self._background, volume, padding_mode="reflection", align_corners=True)[:, :, 0]
                layer *= (brightness * self._light_changes).clamp(-1, 1).exp().view(-1, 1, 1, 1)
            else:
                if index == 1:
                    waves = grid.flip(3) * self._ripple_waves + self._ripple_rate * time.view(-1, 1, 1, 1)
                    grid = grid + self._ripple * waves.sin()
                layer = grid_sample(self._movers[index - 1], grid, padding_mode="reflection", align_corners=True)
                layer[:, :3] *= brightness.clamp(-1, 1).exp().view(-1, 1, 1, 1)
            yield layer


def _mover(materials: Assets, draw: BatchSampler, share: float) -> Tensor:
    """RGBA. It is present in `share` of the scenes, and sometimes translucent, as shadows and water are."""
    filmed = materials.clips[draw.index(len(materials.clips)), 0]
    generated = materials.textures[draw.index(len(materials.textures))]
    texture = _recoloured(torch.where(draw.chance(0.6, 1, 1, 1) > 0, filmed, generated), draw)
    texture = texture.lerp(draw.uniform(0, 1, 1, 1, 1) ** 2, draw.chance(0.35, 1, 1, 1) * draw.uniform(0.5, 1, 1, 1, 1))
    opacity = draw.chance(share, 1, 1, 1) * (1 - draw.chance(0.2, 1, 1, 1) * draw.uniform(0.2, 0.8, 1, 1, 1))
    return torch.cat([texture, materials.outlines[draw.index(len(materials.outlines))] / 255 * opacity], dim=1)


def _recoloured(texture: Tensor, draw: BatchSampler) -> Tensor:
    picture = (texture / 255) ** draw.log_uniform(0.8, 2.2, 1, 1, 1) * draw.normal(0.1, 3, 1, 1).exp()
    return luma(picture).lerp(picture, draw.uniform(0.3, 1.1, 1, 1, 1)).clamp(min=0)


def _placement(
    draw: BatchSampler, size: int, closest: float = 0.65, farthest: float = 2.0, roam: float = 0.7
) -> Tensor:
    """From pixels around the picture's centre to a texture's coordinates."""
    pose = torch.zeros(draw.samples, 8, device=draw.device)
    pose[:, :2] = draw.uniform(-roam, roam, 2) * size * 0.7
    pose[:, 2] = draw.normal(0.05) + draw.chance(0.3) * draw.uniform(-math.pi, math.pi)
    placement = _homography(pose)
    placement[:, :2] *= draw.log_uniform(closest, farthest, 1, 1) * 2 / SIDE
    return placement


def _homography(pose: Tensor) -> Tensor:
    x, y, turn, zoom, squash, shear, tilt_x, tilt_y = pose[:, :8].unbind(1)
    wide, tall = (zoom + squash).clamp(-1, 1).exp(), (zoom - squash).clamp(-1, 1).exp()
    cos, sin, shear = turn.cos(), turn.sin(), shear.clamp(-0.6, 0.6)
    rows = [
        *(wide * cos, wide * (shear * cos - sin), x),
        *(tall * sin, tall * (shear * sin + cos), y),
        *(tilt_x.clamp(-0.004, 0.004), tilt_y.clamp(-0.004, 0.004), torch.ones_like(x)),
    ]
    return torch.stack(rows, dim=1).view(-1, 3, 3)


def _project(homography: Tensor, points: Tensor) -> Tensor:
    projected = (homography @ points.flatten(1)).unflatten(2, points.shape[1:])
    return (projected[:, :2] / projected[:, 2:].clamp(min=0.1)).permute(0, 2, 3, 1)
