"""The glTF format."""
