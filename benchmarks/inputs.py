"""Simulated inputs of any size, each made once as a folder of files. No setting was chosen on their seeds."""

import shutil
import sys
from functools import wraps
from itertools import cycle, islice, product

import av
import cv2
import numpy as np
from common import ROOT, WORK, fresh, stemline
from walks import WALKS, walk

import stemline as sl
from stemline.simulate.belt import BeltVideo, Line, Placed
from stemline.simulate.belt_backdrop import make_conveyor
from stemline.simulate.belt_camera import Camera
from stemline.simulate.belt_parts import make_part
from stemline.simulate.belt_scenes import RATE_HZ
from stemline.simulate.settings import WalkSettings
from stemline.simulate.shift import ShiftSettings, simulate_shift
from stemline.simulate.walk import Walk

SEED = 9100
QVGA, VGA, HD, LARGEST = (320, 240), (640, 480), (1280, 720), (2208, 1242)
RENDERED_PX, MOST_RENDERED = 25e6, 100  # of one camera's frames, for a walk that is played there and back
GRIDS = {10: (5, 2), 100: (20, 5), 1000: (25, 40)}  # the columns and rows of so many things
GRID_FRAMES = 30


def cached(make):
    """`make` fills a folder. What replaces it gives that folder, for a size."""

    @wraps(make)
    def folder_of(*size):
        folder = WORK / "inputs" / "-".join(map(str, (make.__name__, *size)))
        if not folder.exists():
            make(scratch := fresh(folder.with_suffix(".unfinished")), *size)
            scratch.rename(folder)
        return folder

    return folder_of


def copy_of(folder):
    """To run in, so that results do not land among the inputs."""
    return shutil.copytree(folder, fresh(WORK / "scratch"), dirs_exist_ok=True)


def write_video(path, images, rate_hz, laps=1):
    """H.264 in 4:2:0, with x264's defaults at CRF 20. Further laps repeat the packets of the first."""
    with av.open(path, "w") as container:
        stream, packets = container.add_stream("h264", rate_hz, options={"crf": "20"}), []
        for image in images:
            if not stream.codec_context.is_open:
                stream.height, stream.width = image.shape[:2]
            packets += stream.encode(av.VideoFrame.from_ndarray(image, format="bgr24"))
        packets += stream.encode()
        for lap, packet in product(range(laps), packets):
            again = av.Packet(bytes(packet))
            again.pts, again.dts = packet.pts + lap * len(packets), packet.dts + lap * len(packets)
            again.stream, again.time_base, again.is_keyframe = stream, packet.time_base, packet.is_keyframe
            container.mux(again)


def short_walk(width, height):
    frames = min(round(RENDERED_PX / width / height), MOST_RENDERED)
    return Walk(WalkSettings(seed=SEED, frames=frames, width_px=width, height_px=height))


@cached
def shot(folder, width, height):
    """left.jpg, right.jpg and rig.yml."""
    rendered = short_walk(width, height)
    frame = rendered.shoot(0).frame
    cv2.imwrite(folder / "left.jpg", frame.left)
    cv2.imwrite(folder / "right.jpg", frame.right)
    sl.save_rig(rendered.rig, folder / "rig.yml")


@cached
def stereo_video(folder, width, height, frames):
    """walk.mp4, side by side, and walk.yml. At VGA it is laps of the loop, and else a short walk there and back."""
    if (width, height) == VGA:
        source, laps = sl.open_recording(walk("loop")), max(frames // WALKS["loop"].frames, 1)
        images = (np.hstack([frame.left, frame.right]) for frame in source)
    else:
        source, laps = short_walk(width, height), 1
        there = [np.hstack([moment.frame.left, moment.frame.right]) for moment in islice(source, frames)]
        images = cycle(there + there[-2:0:-1])
    write_video(folder / "walk.mp4", islice(images, frames // laps), 10, laps)
    sl.save_rig(source.rig, folder / "walk.yml")


@cached
def plots(folder, count):
    """So many short stereo videos, from 0.mp4 on."""
    for number, suffix in product(range(count), ("mp4", "yml")):
        shutil.copy(stereo_video(*QVGA, 30) / f"walk.{suffix}", folder / f"{number}.{suffix}")


@cached
def photos(folder, count):
    """photos/, of the loop, and labels/, a label set of them."""
    (folder / "photos").mkdir()
    for path in sorted((walk("loop") / "left").iterdir())[::5][:count]:
        shutil.copy(path, folder / "photos")
    stemline("detect", folder / "photos", "--labels", folder / "labels")


@cached
def boards(folder, pairs):
    """boards/, with pairs of pictures of a chessboard of 9x6 corners and squares of 30 mm."""
    sys.path.append(str(ROOT / "tests"))
    from calibrating import write_stills
    from studio import Studio

    studio = Studio()
    write_stills(fresh(folder / "boards"), map(studio.shoot, studio.poses(pairs, SEED)))


@cached
def tree_list(folder, count):
    """trees.csv, of a square stand with a tree on every 10 m2."""
    rng = np.random.default_rng(SEED)
    stems = np.column_stack([rng.uniform(0, (10 * count) ** 0.5, (count, 2)), 22 * rng.lognormal(0, 0.28, count)])
    np.savetxt(folder / "trees.csv", stems, "%.2f", ",", header="x_m,y_m,dbh_cm", comments="")


@cached
def surveys(folder, trees):
    """first/ and second/, two surveys of one stand, with photos."""
    from reporting import survey

    shutil.copytree(survey(folder / "first", trees), folder / "second")


@cached
def count_log(folder, days):
    """counts.db, with about 1,900 parts a day."""
    from reporting import year_of_counts

    year_of_counts(folder / "counts.db", days)


@cached
def tracks(folder, things):
    """gt.txt and tracks.txt in MOTChallenge format: boxes on a drifting grid, exact and with noise."""
    rng, (frame, thing) = np.random.default_rng(SEED), np.indices((GRID_FRAMES, things)).reshape(2, -1)
    column, row = divmod(thing, GRIDS[things][1])
    boxes = np.column_stack([9 + 70 * column + 2 * frame, 9 + 70 * row, np.tile((40, 50), (len(thing), 1))])
    for name, noise_px in (("gt.txt", 0), ("tracks.txt", 1)):
        numbers = np.column_stack([frame + 1, thing + 1, rng.normal(boxes, noise_px), np.ones((len(boxes), 3))])
        np.savetxt(folder / name, numbers, "%g", ",")


@cached
def examples(folder, count):
    """crops/, with one part at so many angles."""
    shift, crops = simulate_shift(ShiftSettings(seed=SEED, parts=1)), fresh(folder / "crops")
    for number in range(count):
        _, image, box = shift.example(shift.examples[0].name, 37 * number)
        cv2.imwrite(crops / f"{number}.png", crop(image, box))


def crop(image, box):
    left, top, right, bottom = map(round, box.as_xyxy())
    return image[top:bottom, left:right]


def write_part(folder, image, box):
    cv2.imwrite(folder / "part.png", crop(image, box))
    sl.save_part(sl.Part.teach([image], [box]), folder / "taught.part")


@cached
def crowded_belt(folder, things):
    """belt.mp4 and still.png, with so many parts in view, each about 50 px across; part.png and taught.part."""
    rng, shape, (columns, rows) = np.random.default_rng(SEED), make_part("bracket", SEED), GRIDS[things]
    pitch, zoom = 2 * shape.radius + 10, 0.5
    size = tuple(2 * round(pitch * zoom * (cells + 0.5) / 2) for cells in (columns, rows))
    half_size = tuple(round(side / zoom / 2) for side in size)
    conveyor = make_conveyor(rng, half_size, half_size[1])

    def film(riders, frames):
        line = Line(conveyor, lambda time_s: 400 * time_s, riders, camera=lambda _: Camera(zoom=zoom))
        return BeltVideo(line, np.arange(frames) / RATE_HZ, size, SEED)

    places = pitch * (np.mgrid[-5:columns, :rows].reshape(2, -1).T - (np.array([columns, rows]) - 1) / 2)
    video = film([Placed(shape, *place, rng.uniform(0, 360)) for place in places], GRID_FRAMES)
    write_video(folder / "belt.mp4", map(video.image, range(GRID_FRAMES)), RATE_HZ)
    cv2.imwrite(folder / "still.png", video.image(0))
    alone = film([Placed(shape, 0, 0, part_id=0)], 1)[0]
    write_part(folder, alone.image, sl.Box(*np.add(alone.parts[0].box, (-3, -3, 6, 6)).round().astype(int).tolist()))


@cached
def long_belt(folder, frames):
    """belt.mp4 at QVGA, in laps of a belt with ten parts in view; part.png and taught.part."""
    from counting import loop

    shift, images, _ = loop(QVGA)
    write_video(folder / "belt.mp4", images, RATE_HZ, frames // len(images))
    write_part(folder, *shift.examples[0][1:])


@cached
def moving_object(folder, frames):
    """object.mp4 at VGA, in which the square at 60,120,64,64 goes to and fro."""
    from following import moving_objects

    images, _ = moving_objects(VGA, 1)
    write_video(folder / "object.mp4", images, RATE_HZ, frames // len(images))


@cached
def small_files(folder):
    """rig.yml and settings.toml."""
    shutil.copy(shot(*QVGA) / "rig.yml", folder)
    (folder / "settings.toml").write_text("[survey]\nmin_dbh_cm = 7.5\n")
