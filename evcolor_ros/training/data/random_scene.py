"""Random scenes that can be drawn at any instant: a background and three layers of moving objects.

Each layer is a texture under a homography that changes smoothly. The numbers in this file are the training
distribution. Time is in key-frame intervals, with the key-frame at 0. B is the batch size.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, grid_sample

from evcolor_ros.synthesis.models.image_ops import luma, warp
from evcolor_ros.training.data.assets import CLIP_FRAMES, SIDE, Assets
from evcolor_ros.training.data.sampler import BatchSampler

_OBJECT_LAYER_SHARES = (0.85, 0.6, 0.35)
"""For each layer of objects, bottom to top, the share of the scenes that have it."""
_FLOW_SHRINK = 4
_MAX_FLOW_PX = 200

_POSE_SCALES = {
    # How much each number of a pose changes for one pixel of travel.
    "x": 1,
    "y": 0.7,
    "rotation": 0.007,
    "zoom": 0.006,
    "stretch": 0.004,
    "shear": 0.005,
    "tilt_x": 6e-5,
    "tilt_y": 6e-5,
    "log_brightness": 0.003,
}
_POSE_SIZE = len(_POSE_SCALES)
_PER_IMAGE = (1, 1, 1)


class Trajectory:
    """A pose that drifts, and sways as the sum of two sines."""

    def __init__(self, draw: BatchSampler, travel_px: Tensor, deformation: float) -> None:
        """`travel_px` is about how far things go in one interval. `deformation` scales all but the shift."""
        scales = torch.tensor(list(_POSE_SCALES.values()), device=draw.device)
        scales[2:] *= deformation
        changes = torch.cat([draw.chance(0.9, 2), draw.chance(0.45, _POSE_SIZE - 2)], dim=1)
        reach = travel_px[:, None] * scales * changes
        sway_share = draw.sometimes(0.5, draw.uniform(0, 1, 1))
        self._drift = reach * draw.normal(1, _POSE_SIZE) * (1 - sway_share)
        self._frequency = draw.log_uniform(1.5, 14, 2, 1) * draw.uniform(0.7, 1.3, 2, _POSE_SIZE)
        amplitude = reach[:, None] * draw.normal(1.5, 2, _POSE_SIZE) * (sway_share[:, None] + 0.1)
        self._amplitude = amplitude / self._frequency.pow(0.8)  # Fast sways are small.
        self._phase = draw.uniform(0, 2 * math.pi, 2, _POSE_SIZE)

    def pose(self, time: Tensor) -> Tensor:
        """(B, 9), in the order of `_POSE_SCALES`. It is zero at time 0."""
        swing = (self._frequency * time[:, None, None] + self._phase).sin() - self._phase.sin()
        return self._drift * time[:, None] + (self._amplitude * swing).sum(1)


class _LayerPose(NamedTuple):
    homography: Tensor
    """From pixels about the picture's centre to the texture, which spans -1 to 1: (B, 3, 3)."""
    log_brightness: Tensor


class RandomScenes:
    def __init__(self, assets: Assets, draw: BatchSampler, size: int) -> None:
        axis = torch.arange(size, device=draw.device) - (size - 1) / 2
        x, y = torch.meshgrid(axis, axis, indexing="xy")
        self._points = torch.stack([x, y, torch.ones_like(x)])

        # The background is a clip of video, which sometimes plays, or a still texture.
        is_video = draw.chance(0.7)
        clip = assets.clips[draw.index(len(assets.clips))]
        still = assets.textures[draw.index(len(assets.textures))]
        frames = clip.where(is_video.view(-1, 1, *_PER_IMAGE) > 0, still[:, None])
        stacked = _recoloured(frames.transpose(1, 2).flatten(2, 3), draw)  # As one tall picture, to be treated alike.
        self._background = stacked.unflatten(2, (CLIP_FRAMES, SIDE)).movedim(1, -1).contiguous()
        self._playback_speed = is_video * draw.sometimes(0.4, draw.uniform(-1, 1))
        self._background_flicker = draw.sometimes(0.3, draw.uniform(0, 2))
        self._objects = [_object_layer(assets, draw, share) for share in _OBJECT_LAYER_SHARES]

        # The objects follow their own paths and, with parallax, the camera's.
        self._camera = Trajectory(draw, draw.sometimes(0.6, draw.log_uniform(2, 60)), deformation=1)
        self._paths = [
            Trajectory(draw, draw.sometimes(0.85, draw.log_uniform(3, 60)), deformation=2) for _ in self._objects
        ]
        self._parallax = draw.uniform(0.8, 1.8, len(self._objects), 1)
        self._placements = [_placement(draw, size, zooms=(0.8, 1.55), off_centre=0.28)]
        self._placements += [_placement(draw, size, zooms=(0.65, 2.0), off_centre=0.49) for _ in self._objects]

        # The lowest objects sometimes ripple, as cloth and water do.
        self._ripple = draw.sometimes(0.4, draw.uniform(0, 6 / SIDE, *_PER_IMAGE))
        self._ripple_wavenumber = draw.uniform(5, 40, 1, 1, 2)
        self._ripple_frequency = draw.normal(4, 1, 1, 2)

    def picture(self, time: Tensor, offset_px: Tensor | None = None) -> Tensor:
        """(B, 3, H, W) from about 0 to 1, optionally as seen by a camera that is `offset_px` (B, 2) to the side."""
        background_pose, *object_poses = self._poses(time, offset_px)
        picture = self._draw_background(background_pose, time)
        for layer in self._draw_objects(object_poses, time):
            picture = picture.lerp(layer[:, :3], layer[:, 3:])
        return picture

    def flow(self, time: Tensor) -> Tensor:
        """(B, 3, H / 4, W / 4): how far away each pixel was at time 0, and 1 where it was in sight and is rigid."""
        points = avg_pool2d(self._points, _FLOW_SHRINK)
        start = torch.zeros_like(time)
        top_layer = self._top_layer(time)
        origins = torch.zeros_like(top_layer).expand(-1, 2, -1, -1)
        for number, (then, now) in enumerate(zip(self._poses(start), self._poses(time), strict=True)):
            back_to_start, _ = torch.linalg.solve_ex(then.homography, now.homography)
            origins = _project(back_to_start, points).movedim(-1, 1).where(top_layer == number, origins)
        flow = (origins - points[:2]).nan_to_num().clamp(-_MAX_FLOW_PX, _MAX_FLOW_PX)
        was_in_sight = (warp(self._top_layer(start), flow / _FLOW_SHRINK) - top_layer).abs() < 0.4
        is_rigid = (top_layer > 0) | (self._playback_speed == 0).view(-1, *_PER_IMAGE)
        return torch.cat([flow, was_in_sight & is_rigid], dim=1)

    def _top_layer(self, time: Tensor) -> Tensor:
        """The number of the layer that shows at each pixel, 0 for the background: (B, 1, H / 4, W / 4)."""
        layers = self._draw_objects(self._poses(time)[1:], time)
        covers = [avg_pool2d(layer[:, 3:], _FLOW_SHRINK) > 0.5 for layer in layers]
        return torch.stack([number * cover for number, cover in enumerate(covers, 1)]).amax(0).float()

    def _poses(self, time: Tensor, offset_px: Tensor | None = None) -> list[_LayerPose]:
        """Of each layer, bottom to top."""
        camera = self._camera.pose(time)
        poses = [camera, *(path.pose(time) + self._parallax[:, i] * camera for i, path in enumerate(self._paths))]
        layer_poses = []
        for placement, pose in zip(self._placements, poses, strict=True):
            homography = placement @ _homography(pose)
            if offset_px is not None:
                homography[:, :, 2] += (homography[:, :, :2] @ offset_px[..., None])[..., 0]
            layer_poses.append(_LayerPose(homography, pose[:, -1].view(-1, *_PER_IMAGE)))
        return layer_poses

    def _draw_background(self, pose: _LayerPose, time: Tensor) -> Tensor:
        # The clip plays back and forth, from its middle at time 0, and fades from one frame to the next.
        last = CLIP_FRAMES - 1
        position = last - ((self._playback_speed * time + 1) * last / 2 % (2 * last) - last).abs()
        earlier = position.floor().clamp(max=last - 1).long()
        grid = _project(pose.homography, self._points)
        before = _sample(self._background, earlier, grid)
        after = _sample(self._background, earlier + 1, grid)
        log_gain = pose.log_brightness * self._background_flicker.view(-1, *_PER_IMAGE)
        return before.lerp(after, (position - earlier).view(-1, *_PER_IMAGE)) * log_gain.clamp(-1, 1).exp()

    def _draw_objects(self, poses: list[_LayerPose], time: Tensor) -> list[Tensor]:
        """Each layer as RGBA, (B, 4, H, W)."""
        layers: list[Tensor] = []
        for texture, pose in zip(self._objects, poses, strict=True):
            grid = _project(pose.homography, self._points)
            if not layers:
                phase = grid.flip(3) * self._ripple_wavenumber + self._ripple_frequency * time.view(-1, *_PER_IMAGE)
                grid = grid + self._ripple * phase.sin()
            layer = _sample(texture, torch.zeros_like(time, dtype=torch.long), grid)
            layer[:, :3] *= pose.log_brightness.clamp(-1, 1).exp()
            layers.append(layer)
        return layers


def _sample(clips: Tensor, frames: Tensor, grid: Tensor) -> Tensor:
    """Read one frame of each clip (B, frames, SIDE, SIDE, C) at `grid` (B, H, W, 2), mirrored beyond -1 and 1.

    The result is (B, C, H, W). On a CPU, torch's sampling would take two thirds of the simulation's time.
    """
    if clips.device.type != "cpu":
        textures = clips[torch.arange(len(clips), device=clips.device), frames].movedim(-1, 1)
        return grid_sample(textures, grid, padding_mode="reflection", align_corners=True)
    texels = ((grid + 1) * ((SIDE - 1) / 2)).contiguous().numpy()
    pictures = [
        cv2.remap(clip[frame], points, None, cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT_101)  # type: ignore[call-overload]
        for clip, frame, points in zip(clips.numpy(), frames.tolist(), texels, strict=True)
    ]
    return torch.from_numpy(np.stack(pictures)).movedim(-1, 1).contiguous()


def _object_layer(assets: Assets, draw: BatchSampler, share: float) -> Tensor:
    """RGBA as a clip of one frame, (B, 1, SIDE, SIDE, 4). It is empty in all but `share` of the scenes."""
    from_video = assets.clips[draw.index(len(assets.clips)), 0]
    generated = assets.textures[draw.index(len(assets.textures))]
    texture = _recoloured(draw.either(0.6, from_video, generated), draw)
    plain_grey = draw.uniform(0, 1, *_PER_IMAGE) ** 2
    texture = texture.lerp(plain_grey, draw.sometimes(0.35, draw.uniform(0.5, 1, *_PER_IMAGE)))
    # Some are translucent, as shadows and water are.
    opacity = draw.sometimes(share, 1 - draw.sometimes(0.2, draw.uniform(0.2, 0.8, *_PER_IMAGE)))
    alpha = assets.outlines[draw.index(len(assets.outlines))] / 255 * opacity
    return torch.cat([texture, alpha], dim=1).movedim(1, -1)[:, None].contiguous()


def _recoloured(texture: Tensor, draw: BatchSampler) -> Tensor:
    """From uint8 RGB to about 0 to 1, with a random gamma, white balance and saturation."""
    picture = (texture / 255) ** draw.log_uniform(0.8, 2.2, *_PER_IMAGE) * draw.normal(0.1, 3, 1, 1).exp()
    return luma(picture).lerp(picture, draw.uniform(0.3, 1.1, *_PER_IMAGE)).clamp(min=0)


def _placement(draw: BatchSampler, size: int, zooms: tuple[float, float], off_centre: float) -> Tensor:
    """A layer's homography at time 0. `zooms` is in texels per pixel, and `off_centre` in picture sides."""
    pose = torch.zeros(draw.samples, _POSE_SIZE, device=draw.device)
    pose[:, :2] = draw.uniform(-off_centre, off_centre, 2) * size
    pose[:, 2] = draw.normal(0.05) + draw.sometimes(0.3, draw.uniform(-math.pi, math.pi))
    placement = _homography(pose)
    placement[:, :2] *= draw.log_uniform(*zooms, 1, 1) * 2 / SIDE
    return placement


def _homography(pose: Tensor) -> Tensor:
    """The limits keep a long, fast trajectory from folding the picture."""
    x, y, rotation, zoom, stretch, shear, tilt_x, tilt_y, _ = pose.unbind(1)
    scale_x = (zoom + stretch).clamp(-1, 1).exp()
    scale_y = (zoom - stretch).clamp(-1, 1).exp()
    shear = shear.clamp(-0.6, 0.6)
    cos, sin = rotation.cos(), rotation.sin()
    entries = [
        *(scale_x * cos, scale_x * (shear * cos - sin), x),
        *(scale_y * sin, scale_y * (shear * sin + cos), y),
        *(tilt_x.clamp(-0.004, 0.004), tilt_y.clamp(-0.004, 0.004), torch.ones_like(x)),
    ]
    return torch.stack(entries, dim=1).view(-1, 3, 3)


def _project(homography: Tensor, points: Tensor) -> Tensor:
    """From homogeneous points (3, H, W) to (B, H, W, 2)."""
    projected = (homography @ points.flatten(1)).unflatten(2, points.shape[1:])
    return (projected[:, :2] / projected[:, 2:].clamp(min=0.1)).movedim(1, -1)
