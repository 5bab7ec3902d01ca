"""From camera rays to pixels: samplers, materials, textures, lights, the integrators and the denoiser."""
