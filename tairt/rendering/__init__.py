"""The renderer, the device copy of a scene, camera rays, integrators, film, AOVs and denoising."""
