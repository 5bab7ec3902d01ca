"""Training of the denoiser's network. docs/denoiser.md has the commands."""
