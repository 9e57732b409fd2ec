"""The curves as TensorBoard's event files.

A file holds a fixed run of points and is written whole. So any store serves, and a resumed run
replaces points where appending would double them.
"""

import time

from lexmill.runtime import storage
from lexmill.training.history import History

FILE_POINTS = 10


def write_events(folder: str, history: History) -> None:
    """The file that holds the curve's last point."""
    from tensorboardX.proto.event_pb2 import Event
    from tensorboardX.record_writer import RecordWriter
    from tensorboardX.summary import scalar

    first = max(len(history.curve) - 1, 0) // FILE_POINTS * FILE_POINTS
    after = history.curve[first - 1]["step"] if first else 0
    with storage.writing_folder(folder) as local:
        writer = RecordWriter(str(local / f"events.out.tfevents.{first:06d}.lexmill"))
        for part, points in (("train", history.curve), ("dev", history.dev_curve)):
            for point in (point for point in points if point["step"] > after):
                for name in sorted(point.keys() - {"step"}):
                    summary = scalar(f"{part}/{name}", point[name])
                    event = Event(wall_time=time.time(), step=point["step"], summary=summary)
                    writer.write(event.SerializeToString())
        writer.close()
