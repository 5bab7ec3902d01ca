"""Light sources on the device."""
