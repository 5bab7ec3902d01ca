"""Reads the animations of a glTF document as clips."""

import re
from collections import defaultdict
from pathlib import Path

import numpy as np

from tairt.core.arrays import normalize_rows
from tairt.core.errors import Error, error_context, make_unknown_name_error
from tairt.core.types import Array
from tairt.io.gltf.accessors import AccessorReader
from tairt.io.gltf.container import Json
from tairt.io.gltf.document import check_index, find_name, get_entry, locate_errors, make_unique_names
from tairt.io.gltf.extensions import ANIMATION_POINTER, VISIBILITY
from tairt.io.gltf.nodes import WXYZ_FROM_XYZW
from tairt.io.gltf.textures import get_extension
from tairt.io.parsing import warn_about_file
from tairt.scene.animation.clips import Channel, Clip, Interpolation, NodeProperty
from tairt.scene.animation.hierarchy import NodeHierarchy

ALL_ANIMATIONS = "all"
MAX_REPORTED_TARGET_COUNT = 3
# A channel's `node` and `path` are converted to the JSON pointer of KHR_animation_pointer.
TARGET_PATTERN = re.compile(rf"/nodes/(-?\d+)/(translation|rotation|scale|weights|extensions/{VISIBILITY}/visible)")
COMPONENT_COUNTS = {NodeProperty.TRANSLATION: 3, NodeProperty.ROTATION: 4, NodeProperty.SCALE: 3}


def list_animation_names(document: Json) -> list[str]:
    return make_unique_names([animation.get("name") for animation in document.get("animations", [])])


def round_key_time(time: float) -> float:
    """Return the shortest decimal that has the same float32 value as `time`, such as 0.1 for 0.10000000149."""
    return float(str(np.float32(time)))


def read_clip(path: Path, accessors: AccessorReader, hierarchy: NodeHierarchy, key: str | int) -> Clip:
    """Read the animation with the name or the index `key`. "all" plays every animation at once."""
    names = list_animation_names(accessors.document)
    selects_all = key == ALL_ANIMATIONS and key not in names and names
    channels = {}  # Of several channels with one target, the last applies.
    skipped_pointers = []
    duration = 0.0
    for animation_index in range(len(names)) if selects_all else [find_name("animation", key, names)]:
        animation = accessors.document["animations"][animation_index]
        for channel_index, entry in enumerate(animation.get("channels", [])):
            with locate_errors(f"animations[{animation_index}].channels[{channel_index}]"):
                sampler = get_entry(animation, "samplers", entry["sampler"])
                times = _read_times(accessors, sampler)
                duration = max(duration, round_key_time(times[-1]))
                pointer = _get_pointer(entry["target"])
                if channel := _read_channel(accessors, hierarchy, pointer, sampler, times):
                    channels[pointer] = channel
                else:
                    skipped_pointers.append(pointer)
    if skipped_pointers:
        examples = ", ".join(map(repr, skipped_pointers[:MAX_REPORTED_TARGET_COUNT]))
        warn_about_file(
            path,
            f"{len(skipped_pointers)} animation channel(s) skipped, such as {examples}; "
            "only a node's transform, morph weights and visibility are animated",
        )
    return Clip(_merge_channels(list(channels.values())), duration)


def _get_pointer(target: Json) -> str:
    if target["path"] == "pointer":
        return get_extension(target, ANIMATION_POINTER)["pointer"]
    return f"/nodes/{target.get('node')}/{target['path']}"


def _read_times(accessors: AccessorReader, sampler: Json) -> Array:
    with error_context("input"):
        times = accessors.read_finite_array(sampler["input"], 1)[:, 0].astype(np.float32)
        if len(times) == 0:
            raise Error("expected at least one time, got 0")
        if (is_decreasing := np.diff(times) < 0).any():
            index = is_decreasing.argmax()
            raise Error(f"expected increasing times, got {times[index + 1]:g} after {times[index]:g}")
        return times


def _read_channel(
    accessors: AccessorReader, hierarchy: NodeHierarchy, pointer: str, sampler: Json, times: Array
) -> Channel | None:
    """Read the channel that drives `pointer`, or return None if that is no supported property."""
    if not (match := TARGET_PATTERN.fullmatch(pointer)):
        return None
    node_index = check_index(int(match[1]), len(hierarchy.parents), "nodes")
    node_property = NodeProperty(match[2].rpartition("/")[2])
    component_count = COMPONENT_COUNTS.get(node_property, 1)
    value_count = component_count
    if node_property is NodeProperty.WEIGHTS:
        if node_index not in hierarchy.weights:
            return None
        value_count = len(hierarchy.weights[node_index])
    valid_names = [member.value for member in Interpolation]
    if (name := sampler.get("interpolation", "LINEAR")) not in valid_names:
        raise make_unknown_name_error("interpolation", name, valid_names)
    interpolation = Interpolation(name)

    shape = (len(times), *([3] if interpolation is Interpolation.CUBIC_SPLINE else []), value_count)
    with error_context("output"):
        values = accessors.read_finite_array(sampler["output"], component_count)
        if values.size != np.prod(shape):
            expected_count = np.prod(shape) // component_count
            raise Error(f"expected {expected_count:,} elements for {len(times):,} {name} keys, got {len(values):,}")
    if node_property is NodeProperty.ROTATION:
        values = values[:, WXYZ_FROM_XYZW]
        if interpolation is Interpolation.LINEAR:  # A quantized quaternion is not of unit length.
            values = normalize_rows(values)
    return Channel(
        node_property, np.array([node_index]), interpolation, np.array([len(times)]), times, values.reshape(shape)
    )


def _merge_channels(channels: list[Channel]) -> tuple[Channel, ...]:
    """Merge the channels that differ only in their nodes and keys, so that they are evaluated together."""
    groups = defaultdict(list)
    for channel in channels:
        key = (channel.node_property, channel.interpolation, channel.values.shape[1:])
        groups[key].append(channel)
    return tuple(
        group[0]._replace(
            node_indices=np.concatenate([channel.node_indices for channel in group]),
            key_counts=np.concatenate([channel.key_counts for channel in group]),
            times=np.concatenate([channel.times for channel in group]),
            values=np.concatenate([channel.values for channel in group]),
        )
        for group in groups.values()
    )
