"""The evaluation plan of a list of tracks. Instances with similar curves are evaluated as one batch."""

import itertools
from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import cast

import numpy as np

from tairt.core import transforms
from tairt.core.errors import Error
from tairt.scene.animation.curve_batches import TransformCurveBatch, get_batch_key
from tairt.scene.animation.curves import TransformCurve
from tairt.scene.animation.tracks import Assignment, Track

MIN_BATCH_SIZE = 8
MAX_SHUTTER_TIME_COUNT = 512
GOLDEN_RATIO_CONJUGATE = 0.618034


def _get_batch_key(track: Track) -> Hashable:
    """Return a key that is equal for tracks that can be batched. A track that cannot be batched is its own key."""
    if track.pose is None or getattr(track.target, track.name).ndim > 2:
        return track
    return get_batch_key(track.curve) or track


class TrackBatch:
    """Transform tracks with equal batch keys, evaluated by one vectorized curve."""

    is_rigid = True
    is_blurred = True

    def __init__(self, tracks: Sequence[Track]) -> None:
        self._curve = TransformCurveBatch([cast(TransformCurve, track.curve) for track in tracks])
        self._tracks = tracks
        self._targets = [track.target for track in tracks]

    def evaluate(self, time: float) -> list[Assignment]:
        """Evaluate and validate all transforms at `time`, without modifying the targets."""
        try:
            matrices = transforms.to_affine_matrix(self._curve(time))
        except Error:  # Either a value is invalid, which its track reports, or functions return different shapes.
            return [assignment for track in self._tracks for assignment in track.evaluate(time)]
        return list(zip(self._targets, itertools.repeat("transform"), matrices))


type Step = Track | TrackBatch


class Playback:
    """An immutable list of steps that evaluate `tracks`. The last track of an attribute overrides the others."""

    def __init__(self, tracks: Sequence[Track]) -> None:
        self.tracks = list(tracks)
        groups = defaultdict(list)
        for track in {(track.target, track.name): track for track in self.tracks}.values():
            groups[_get_batch_key(track) if len(self.tracks) >= MIN_BATCH_SIZE else track].append(track)
        self.steps: list[Step] = []
        for group in groups.values():
            self.steps += [TrackBatch(group)] if len(group) >= MIN_BATCH_SIZE else group
        self.rigid_steps = [step for step in self.steps if step.is_rigid]
        self.blurred_steps = [step for step in self.steps if step.is_blurred]
        # The steps that move a camera or a surface, on which the optical flow depends.
        self.motion_steps = [step for step in self.steps if isinstance(step, TrackBatch) or step.is_motion]
        self.camera_names = {track.name for track in self.tracks if track.target is None}

    def compute_shutter_times(self, time: float, shutter: float, sample_count: int) -> list[float]:
        """Compute stratified times in the interval of length `shutter` around `time`, or [] if nothing would blur."""
        if shutter == 0 or sample_count == 1 or not self.blurred_steps:
            return []
        time_count = min(sample_count, MAX_SHUTTER_TIME_COUNT)
        # In golden-ratio order, every prefix of the strata covers the interval evenly.
        strata = (np.arange(time_count) * GOLDEN_RATIO_CONJUGATE % 1).argsort().argsort()
        return (time + shutter * ((strata + 0.5) / time_count - 0.5)).tolist()
