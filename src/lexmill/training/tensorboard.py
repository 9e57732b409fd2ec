"""The curves as TensorBoard's event files.

A file holds a fixed run of points and is written whole. So any store serves, and a resumed run
replaces points where appending would double them.
"""

import time
from collections.abc import Iterable, Mapping

from lexmill.runtime import storage
from lexmill.training.history import History

FILE_POINTS = 10


def write_events(training: str, history: History) -> None:
    """The file that holds the curve's last point, in a training's folder."""
    first = max(len(history.curve) - 1, 0) // FILE_POINTS * FILE_POINTS
    after = history.curve[first - 1]["step"] if first else 0
    values = (
        (f"{part}/{name}", point["step"], point[name])
        for part, points in (("train", history.curve), ("dev", history.dev_curve))
        for point in points
        for name in sorted(point.keys() - {"step"})
        if point["step"] > after
    )
    _write(f"{training}/tensorboard", f"{first:06d}", values)


def copy_events(training: str, folder: str) -> None:
    storage.copy_folder(f"{training}/tensorboard", folder)


def write_scalars(folder: str, name: str, values: Mapping[int, float]) -> None:
    _write(folder, "scalars", ((name, *point) for point in sorted(values.items())))


def _write(folder: str, file: str, values: Iterable[tuple[str, int, float]]) -> None:
    from tensorboardX.proto.event_pb2 import Event
    from tensorboardX.record_writer import RecordWriter
    from tensorboardX.summary import scalar

    with storage.writing_folder(folder) as local:
        writer = RecordWriter(str(local / f"events.out.tfevents.{file}.lexmill"))
        for name, step, value in values:
            event = Event(wall_time=time.time(), step=step, summary=scalar(name, value))
            writer.write(event.SerializeToString())
        writer.close()
