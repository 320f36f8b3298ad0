"""A reader per label format, and the choice between them."""

from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import numpy as np

from kanedge.data.example import Example, Fault, Labels, first_and_count
from kanedge.data.formats import coco, cvat, label_studio, labelme, mask_files, via, voc_boxes, yolo
from kanedge.data.formats.drawing import reviewed
from kanedge.data.formats.foreign import LABEL_STUDIO_MASK, unread_labels
from kanedge.data.formats.split_lists import apply_splits
from kanedge.data.formats.yolo_settings import find_settings
from kanedge.data.listing import FOREIGN_SUFFIXES, Listing
from kanedge.errors import InputError
from kanedge.io.photos import open_image, upright_size
from kanedge.io.text_files import read_json, read_start, read_xml
from kanedge.runtime.spec import MAX_CLASSES


def _read_json_files(listing: Listing, boxes: bool) -> list[Labels]:
    shapes, annotations = Labels("LabelMe"), Labels("COCO")
    regions, tasks = Labels(via.FORMAT), Labels(label_studio.FORMAT)
    for path in listing.ending(".json", ".csv"):
        images = listing.images_for(path)
        blamed = [shapes] if images else [shapes, annotations, regions, tasks]
        try:
            if path.suffix.lower() == ".csv":
                blamed = [regions]
                if via.CSV_COLUMN in read_start(path):
                    via.read(path, None, listing, regions)
            elif coco.is_coco(document := read_json(path)):
                coco.read(path, document, listing, annotations, boxes)
            elif labelme.is_labelme(document):
                item = labelme.read(path, document, listing)
                shapes.faults += [item] if isinstance(item, Fault) else []
                shapes.examples += [item] if isinstance(item, Example) else []
            elif via.is_via(document):
                blamed = [regions]
                via.read(path, document, listing, regions)
            elif label_studio.is_label_studio(document):
                blamed = [tasks]
                label_studio.read(path, document, listing, tasks)
            elif images:
                raise InputError(f"{path}: not a LabelMe file, as it has no shapes")
        except InputError as error:
            split = listing.split_of(path) if images else listing.split_of_labels(path)
            for found in blamed:
                found.faults.append(Fault("broken", path, str(error), split))
    return [shapes, annotations, reviewed(regions, boxes), reviewed(tasks, boxes)]


def _read_xml_files(listing: Listing, boxes: bool) -> Labels:
    found = Labels(cvat.FORMAT)
    for path in listing.ending(".xml"):
        try:
            is_own = not listing.images_for(path) and "<annotations" in read_start(path)
            if is_own and cvat.is_cvat(root := read_xml(path)):
                cvat.read(path, root, listing, found)
        except InputError as error:
            found.faults.append(Fault("broken", path, str(error), listing.split_of_labels(path)))
    return reviewed(found, boxes)


def _draw_alike(examples: list[Example]) -> bool:
    """As one project does, saved in two forms."""
    outlines = [example.outlines for example in examples if example.outlines]
    names = dict.fromkeys(["background", *(name for own in outlines for name in own.names)])
    indices = {name: min(index, MAX_CLASSES) for index, name in enumerate(names)}
    with suppress(InputError), open_image(examples[0].image) as image:
        first, *others = (own.draw(upright_size(image), indices) for own in outlines)
        return all(np.array_equal(first, other) for other in others)
    return False


def _keep_one_label_each(found: Labels) -> None:
    """A file of all annotations gives way to the files of its splits, and train to val."""
    rivals: dict[Path, list[Example]] = defaultdict(list)
    for example in found.examples:
        rivals[example.image].append(example)
    found.examples, rank = [], ("test", "val", "train", None)
    for image, examples in rivals.items():
        first, *others = sorted(examples, key=lambda e: rank.index(e.split))
        for other in (e for e in others if e.split not in (first.split, None)):
            message = f"{first.masks[0]} and {other.masks[0]} both label {image}"
            found.faults.append(Fault("unpaired", other.masks[0], message, other.split))
        peers = [e for e in examples if e.split == first.split]
        if len(peers) == 1 or _draw_alike(peers):
            found.examples.append(first)
        else:  # One may be out of date, or be that of another image of the same name.
            files = " and ".join(dict.fromkeys(str(e.masks[0]) for e in peers))
            message = f"{image} has two different labels, in {files}. Keep one."
            found.faults.append(Fault("broken", image, message, first.split))


def _report_unlabelled(found: Labels, listing: Listing) -> None:
    """An image that nobody labelled is not a healthy one."""
    labels = [f.path for f in found.faults] + [e.source for e in found.examples if e.embedded]
    seen = {e.image for e in found.examples} | {p for f in labels for p in listing.images_for(f)}
    folders, elsewhere = {path.parent for path in seen}, []
    for path in listing.photos:
        if path in seen or listing.is_label(path) or LABEL_STUDIO_MASK.match(path.name):
            continue
        split = listing.split_of(path)
        if path.parent in folders or split == "val":
            message = f"no {found.format} label for {path}"
            found.faults.append(Fault("unpaired", path, message, split))
        elif split != "test":
            elsewhere.append(path)
    if elsewhere:
        found.notes.append(f"Passed over, in folders with no labels: {first_and_count(elsewhere)}")


def _labelled(view: Labels) -> int:
    """YOLO's healthy images have no file, and so are no sign of the format."""
    return len({example.source for example in view.examples if example.masks})


def _why_none(listing: Listing, masks: Labels, drawn: list[Labels]) -> Labels:
    """The faults of the format that the folder seems to be in."""
    faulty = next((view for view in drawn if view.faults), None)
    # A file beside an image is taken for LabelMe's, but these formats were known by their content.
    known = faulty and faulty.format in (cvat.FORMAT, via.FORMAT, label_studio.FORMAT)
    any_file = not faulty and not any(map(listing.is_label, listing.photos))
    if listing.photos and not known and (unread := unread_labels(listing, any_file)):
        return Labels("unknown", faults=[Fault("broken", *unread)])
    return faulty or masks


def _detect_format(listing: Listing, boxes: bool) -> Labels:
    drawn = [*_read_json_files(listing, boxes), _read_xml_files(listing, boxes)]
    drawn.append(yolo.read(listing, boxes))
    drawn += [voc_boxes.read(listing)] if boxes else []
    # A guess opens a file in each folder, and could at best pair half of the pictures.
    masks = mask_files.read(listing, 2 * max(map(_labelled, drawn)) < len(listing.photos))
    views = [view for view in (masks, *drawn) if view.examples]
    if not views:
        return _why_none(listing, masks, drawn)
    found = max(views, key=lambda view: (_labelled(view), -len(view.faults)))
    if found is not masks:
        _keep_one_label_each(found)
        _report_unlabelled(found, listing)
    settings = find_settings(listing) if found.format == yolo.FORMAT else None
    voc_task = "main" if found.format == voc_boxes.FORMAT else "segmentation"
    apply_splits(found, listing, settings, voc_task)
    found.notes += [
        f"Read as {found.format}. Not used: {view.format}, in {view.examples[0].masks[0].parent}"
        for view in views
        if view is not found
    ]
    return found


def find_examples(listing: Listing, boxes: bool = False) -> Labels:
    """The folder in the format that labels most of its images. `boxes` count as filled shapes."""
    found = _detect_format(listing, boxes)
    if listing.originals:
        found.notes.append(
            f"Passed over for a JPEG or PNG copy: {first_and_count(listing.originals)}"
        )
    if foreign := listing.ending(*FOREIGN_SUFFIXES):
        found.notes.append(f"Passed over until saved as PNG or JPEG: {first_and_count(foreign)}")
    return found
