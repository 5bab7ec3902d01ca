"""Random variations of the studio's lights, for training data."""

import attrs
import numpy as np

from tairt.core import transforms
from tairt.scene.lights import AreaLight
from tairt.scene.scene import Scene
from tairt.studio.framing import compute_direction_from_angles
from tairt.studio.studio import KEY_LIGHT_DISTANCE, KEY_LIGHT_SIZE

# Each pair is the range of a uniform distribution. A factor multiplies the studio's value.
KEY_LIGHT_ELEVATIONS = (20, 75)  # in degrees
KEY_LIGHT_SIZE_FACTORS = (0.5, 1.3)
KEY_LIGHT_IRRADIANCE_FACTORS = (0.5, 1)
KEY_LIGHT_WARMTHS = (-0.12, 0.12)  # is added to the factor of red, and subtracted from that of blue
ENVIRONMENT_FACTORS = (1.2, 2)  # above 1, because the cameras also see the side that the key light does not reach


def randomize_lighting(scene: Scene, up: str, rng: np.random.Generator) -> None:
    """Rotate the environment of the studio `scene` about the axis `up`, and vary its key light if it has one."""
    key_lights = [light for light in scene.lights if isinstance(light, AreaLight)]
    if environment := scene.environment:
        rotation = rng.uniform(0, 360)
        intensity = rng.uniform(*ENVIRONMENT_FACTORS) if key_lights else environment.intensity
        scene.environment = attrs.evolve(environment, rotation=rotation, intensity=intensity)
    for light in key_lights:
        distance = light.size * KEY_LIGHT_DISTANCE / KEY_LIGHT_SIZE
        target = light.position + distance * light.normal
        direction = compute_direction_from_angles(rng.uniform(0, 360), rng.uniform(*KEY_LIGHT_ELEVATIONS))
        to_light = direction @ transforms.make_y_up_rotation(up)[:3, :3]
        size_factor = rng.uniform(*KEY_LIGHT_SIZE_FACTORS)
        tint = 1 + rng.uniform(*KEY_LIGHT_WARMTHS) * np.array([1, 0, -1])
        light.position = target + distance * to_light
        light.normal = -to_light
        light.size *= size_factor
        light.radiance = light.radiance * tint * rng.uniform(*KEY_LIGHT_IRRADIANCE_FACTORS) / size_factor**2
