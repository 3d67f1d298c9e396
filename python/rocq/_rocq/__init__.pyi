"""The extension module. These stubs describe it."""
