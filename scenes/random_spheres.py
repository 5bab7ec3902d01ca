"""Write a scene of seeded random spheres over a plane to standard output.

python scenes/random_spheres.py --count 150 --seed 1 > spheres.toml
With --tour, the camera loops along a cubic path through four points near the lights.
"""

import argparse
import colorsys
import math
import random

LIGHTS = (((1, 0), (1, 0.85, 0.7)), ((0, 1), (0.7, 0.8, 1)), ((-1, 0), (1, 0.95, 0.9)), ((0, -1), (0.9, 0.8, 1)))


def rounded(*numbers: float) -> list[float]:
    return [round(number, 3) for number in numbers]


def material(chance: random.Random) -> str:
    color, kind = rounded(*colorsys.hsv_to_rgb(chance.random(), 0.85, 0.7)), chance.random()
    if kind < 0.7:
        return f"{{ color = {color}, roughness = 0.3 }}"
    if kind < 0.9:
        return "{ color = 0.85, metallic = 1, roughness = 0 }"
    return "{ color = 1, transmission = 1, roughness = 0 }"


def scene(count: int, seed: int, tour: bool) -> str:
    """Each sphere has a cell of a grid to itself, so none overlap."""
    chance, side = random.Random(seed), math.ceil(math.sqrt(count * 1.3))
    reach, height = 0.62 * side + 1, 0.4 * side + 1
    stops = [
        rounded(0.9 * reach * x, height * (0.75, 0.4)[k % 2], 0.9 * reach * z) for k, ((x, z), _) in enumerate(LIGHTS)
    ]
    path = f'{{ times = [0, 2, 4, 6, 8], values = {[*stops, stops[0]]}, interpolation = "cubic", loop = true }}'
    eye = path if tour else rounded(0.8 * reach, 0.7 * height, 0.9 * reach)
    tables = [
        f"# Made by: python scenes/random_spheres.py --count {count} --seed {seed}{' --tour' * tour}\nversion = 1",
        "[settings]\nsamples = 4",
        f"[camera]\neye = {eye}\ntarget = [0, 0, 0]\nsize = [960, 540]",
        "[environment]\nsource = [0.2, 0.24, 0.3]",
        "[[objects]]\nplane = {}\nmaterial = { color = 0.45, specular = 0 }",
    ]
    for way, tint in LIGHTS:
        position = rounded(reach * way[0], height, reach * way[1])
        intensity = rounded(*(1.5 * reach**2 * part for part in tint))
        tables.append(f'[[lights]]\ntype = "point"\nposition = {position}\nintensity = {intensity}')
    for cell in chance.sample(range(side * side), count):
        radius = round(chance.uniform(0.15, 0.45), 3)
        x, z = (k - (side - 1) / 2 + chance.uniform(-1, 1) * (0.5 - radius) for k in divmod(cell, side))
        sphere = f"{{ center = {rounded(x, radius, z)}, radius = {radius} }}"
        tables.append(f"[[objects]]\nsphere = {sphere}\nmaterial = {material(chance)}")
    return "\n\n".join(tables)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--count", type=int, default=150)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--tour", action="store_true")
    print(scene(**vars(parser.parse_args())))
