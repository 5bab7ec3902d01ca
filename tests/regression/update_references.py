"""Render the reference images: python -m tests.regression.update_references [SCENE ...]

Run it from the repository's root after an intended change of appearance, and name only the scenes that should change.
"""

import argparse

import tairt
from tests.regression.image_statistics import estimate_image, get_reference_path, save_reference
from tests.regression.scenes import INTEGRATORS, SCENE_FACTORIES

REFERENCE_SEEDS = range(2**31, 2**31 + 256)  # Disjoint from the seeds of the tests.


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenes", nargs="*", choices=list(SCENE_FACTORIES), metavar="SCENE", help="default: all")
    for scene_name in parser.parse_args().scenes or SCENE_FACTORIES:
        renderer = tairt.Renderer(SCENE_FACTORIES[scene_name](), "cpu")
        for integrator in INTEGRATORS:
            path = get_reference_path(scene_name, integrator)
            save_reference(path, estimate_image(renderer, integrator, REFERENCE_SEEDS))
            print(path, flush=True)


if __name__ == "__main__":
    main()
