"""Works out what a path holds, and reads it as frames. Each layout's reader gives a `Footage`."""

from stemline.io.recordings.finding import UNTIMED_RATE_HZ, VIDEO_SUFFIXES, camera_paths, open_camera
from stemline.io.recordings.footage import FRAMES_AHEAD
from stemline.io.recordings.recording import Recording, open_recording

__all__ = [
    "FRAMES_AHEAD",
    "UNTIMED_RATE_HZ",
    "VIDEO_SUFFIXES",
    "Recording",
    "camera_paths",
    "open_camera",
    "open_recording",
]
