"""Render a figure of a scan with a transparent background: python examples/figure.py MODEL OUTPUT.png"""

import sys

import tairt

model_path, output_path = sys.argv[1:]
frame = tairt.render(model_path, size=(800, 600), view=(-20, 15), color="#8fb4d9", transparent=True)
print(*frame.save(output_path))
