"""Color a scan by its distance from a reference mesh: python examples/scan_deviation.py SCAN REFERENCE OUTPUT.png"""

import sys

import numpy as np

import tairt

scan_path, reference_path, output_path = sys.argv[1:]
scan = tairt.load_mesh(scan_path)
reference = tairt.Scene()
reference.add(tairt.load_model(reference_path))

# The deviation is positive where the scan has excess material. Both files have the same coordinates and units.
deviations = tairt.Renderer(reference).compute_signed_distance(scan.vertices)
limit = np.quantile(np.abs(deviations), 0.999) or 1
figure = tairt.in_studio(
    scan, color_by=deviations, colormap="coolwarm", range=(-limit, limit), colorbar="deviation", size=(480, 400)
)
tairt.render(figure).save(output_path)
print(f"RMS deviation {np.sqrt(np.mean(deviations**2)):.3g}, largest {np.abs(deviations).max():.3g}: {output_path}")
