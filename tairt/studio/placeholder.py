"""A studio without a user's model, in which the options of a batch are validated once instead of for each model."""

from tairt.scene.mesh import Mesh
from tairt.scene.scene import Scene
from tairt.studio.loading import LoadOptions, partition_options
from tairt.studio.studio import in_studio


def create_placeholder_scene(options: LoadOptions) -> Scene:
    """Return the studio that `options` describe, around one triangle. Raise `Error` if an option is invalid."""
    triangle = Mesh([(1, 0, 0), (0, 1, 0), (0, 0, 1)], [(0, 1, 2)])
    return in_studio(triangle, **partition_options(options)[1])
