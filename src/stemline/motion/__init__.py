"""How the camera, or the picture, moved since the last frame."""
