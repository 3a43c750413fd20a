"""Close photos of bark, in one folder a species."""

from stemline.io.labels.sets import SPLITS, Folder, Label, LabelSet

KIND = "bark"
NO_SPECIES = {"images", "jpegimages", "left", "right", "train", "default", *SPLITS}


def read(folder: Folder) -> LabelSet | None:
    names = {path.parent.name.lower() for path in folder.images}
    if len(names - {"unknown"}) < 2 or names & NO_SPECIES or any(path.parent == folder.root for path in folder.images):
        return None
    photos = [folder.open(path) for path in folder.images]
    for photo in photos:
        width, height = photo.size
        middle = (width / 2, height, width / 2, 0, 0.8 * width)  # the sides often show what is behind the tree
        photo.add(Label(photo.path.parent.name, (0, 0, width, height), middle), photo.path)
    return LabelSet(KIND, photos)
