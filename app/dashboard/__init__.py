"""The Textual app and its screens."""

import os

# Read as Textual is imported. It draws only what changes, but a key would wait up to 17 ms for the next frame.
os.environ.setdefault("TEXTUAL_FPS", "240")
