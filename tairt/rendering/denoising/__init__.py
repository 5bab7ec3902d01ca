"""The denoiser: what paths record for it, and a diffusion filter whose weights come from a small network."""
