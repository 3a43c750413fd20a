"""The messages of a ROS 1 or ROS 2 bag, through rosbags."""

import re
import weakref
from collections import Counter
from collections.abc import Collection, Generator, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

from stemline.core.errors import InputError
from stemline.core.extras import missing_extra
from stemline.io.images import list_images
from stemline.io.sources import Warn, ignore

BAG_SUFFIXES = {".bag", ".db3", ".mcap"}
METADATA = "metadata.yaml"
TRANSFORMS = "tf2_msgs/msg/TFMessage"
REPAIRS = {
    ".bag": "repair it with `rosbag reindex`",
    ".mcap": "repair it with `mcap recover`",
    ".db3": "repair it with sqlite3's `.recover`",
}


def bag_parts(path: Path) -> list[Path]:
    """The files of a bag in their order, or none if this is no bag. `path` is a file, or the folder of a split bag."""
    if not path.is_dir():
        if Path(path.stem).suffix in BAG_SUFFIXES and path.suffix in (".zstd", ".active"):
            mend = f"Give its folder, with {METADATA}" if path.suffix == ".zstd" else "Repair it with `rosbag reindex`"
            raise InputError(f"{path} is a compressed or unfinished part of a bag. {mend}.")
        return [path] if path.suffix.lower() in BAG_SUFFIXES else []
    if (path / METADATA).is_file():
        return list_images(path, BAG_SUFFIXES | {".zstd"})
    parts = list_images(path, BAG_SUFFIXES)
    if not parts or list_images(path):
        return []
    numbers = [int(found[1]) if (found := re.search(r"_(\d{1,4})$", part.stem)) else None for part in parts]
    if len(parts) > 1 and (numbers != list(range(len(parts))) or len({part.suffix for part in parts}) > 1):
        raise InputError(f"{path} holds {len(parts)} bags that are not the parts of one. Name one, such as {parts[0]}.")
    return parts


class Bag:
    """`kinds` and `counts` are each topic's type and number of messages.

    The few types that are needed never changed, so the standard definitions serve also for a bag that holds none.
    A damaged bag makes rosbags raise almost any exception.
    """

    def __init__(self, path: Path) -> None:
        try:
            from rosbags import rosbag1, rosbag2, typesys
        except ImportError:  # pip leaves its empty folder behind, which passes for a package
            raise missing_extra("ROS bags need rosbags", "ros") from None
        self.path, self.parts = path, bag_parts(path)
        self.is_ros1 = self.parts[0].suffix.lower() == ".bag"
        self._reader = rosbag1.Reader if self.is_ros1 else rosbag2.Reader
        store = typesys.get_typestore(typesys.Stores.ROS1_NOETIC if self.is_ros1 else typesys.Stores.ROS2_HUMBLE)
        if TRANSFORMS not in store.types:
            store.register(typesys.get_types_from_msg("geometry_msgs/TransformStamped[] transforms", TRANSFORMS))
        self._deserialise = store.deserialize_ros1 if self.is_ros1 else store.deserialize_cdr
        self._idle: list[list[Any]] = []
        self._opened = ExitStack()
        weakref.finalize(self, self._opened.close)
        self.kinds: dict[str, str] = {}
        self.counts = Counter[str]()
        with self._readers() as readers:
            for connection in (connection for reader in readers for connection in reader.connections):
                if (
                    isinstance(connection.topic, str)
                    and isinstance(connection.msgcount, int)
                    and connection.msgcount > 0
                ):
                    self.kinds[connection.topic] = str(connection.msgtype)
                    self.counts[connection.topic] += connection.msgcount

    def messages(self, topics: Collection[str], warn: Warn) -> Generator[tuple[str, float, Any], None, None]:
        """Each with its topic and the time when it was recorded."""
        damage = f"{self.path} is damaged or cut short. Some of its messages could not be read."
        with self._readers() as readers:
            for reader in readers:
                wanted = [connection for connection in reader.connections if connection.topic in topics]
                try:
                    for connection, recorded_ns, content in reader.messages(wanted) if wanted else ():
                        try:
                            message = self._deserialise(content, self.kinds[connection.topic])
                        except Exception:
                            warn(damage)
                        else:
                            yield connection.topic, recorded_ns / 1e9, message
                except Exception:
                    warn(damage)

    def first(self, topic: str) -> Any:
        with closing(self.messages([topic], ignore)) as messages:
            return next((message for _, _, message in messages), None)

    @contextmanager
    def _readers(self) -> Iterator[list[Any]]:
        """Kept for the next pass, since opening a compressed bag unpacks it."""
        names = [self.path] if (self.path / METADATA).is_file() and not self.is_ros1 else self.parts
        readers = self._idle.pop() if self._idle else [self._open(name) for name in names]
        try:
            yield readers
        finally:
            self._idle.append(readers)

    def _open(self, path: Path) -> Any:
        try:
            return self._opened.enter_context(self._reader(path))
        except Exception as error:
            if self.parts[0].suffix == ".db3" and (sign := re.search("[#?%]", str(path))):
                raise InputError(f"{path}: rosbags cannot open a .db3 whose path has a {sign[0]}. Rename it.") from None
            cause = " ".join(str(error).split())[:200].rstrip(".") or "it is damaged"
            repair = REPAIRS.get(self.parts[0].suffix.lower(), "rebuild its metadata with `ros2 bag reindex`")
            raise InputError(
                f"{path} is not a bag that can be read ({cause}). If it was cut off, {repair}, or copy it again."
            ) from None
