"""The scene formats TOML and CENG."""
