"""Which files are videos, for those who need not load a decoder to ask."""

VIDEO_SUFFIXES = {".mp4", ".m4v", ".mov", ".mkv", ".avi", ".webm", ".mts", ".ts", ".h264", ".h265", ".nut"}
