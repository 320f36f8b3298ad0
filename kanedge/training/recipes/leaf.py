"""Trains the shipped `leaf` model."""

from dataclasses import replace
from pathlib import Path

from kanedge.data.folders import PhotoFolder, PhotoFolders
from kanedge.models.checkpoint import Checkpoint
from kanedge.tasks.images.dataset import open_dataset
from kanedge.tasks.images.folders import folder_frames, outliers
from kanedge.tasks.images.sources import Frames, Reader, frames_of, in_parts
from kanedge.tasks.images.spec import ImageSpec
from kanedge.tasks.images.training import TrainingData, training_task_on
from kanedge.training.job import fit, labels_path
from kanedge.training.loop import Schedule
from kanedge.training.recipes import leaf_sources as made
from kanedge.training.recipes.pretrained import starting_model
from kanedge.training.sources import Source
from kanedge.training.task import ModelConfig, TeacherConfig, TrainingTask
from kanedge.training.teacher import model_labelled

# Cameras are wider than tall, and lesion edges gain from every pixel.
_INPUT = {"size": (320, 256), "resize": "supersample"}
_NARROW = {"inner_widths": [16, 64, 128], "decoder_width": 32, "grid_size": 3, "fine_grid_size": 5}
# Photos of leaves score far below the learned boundary of 0, and a few scenes just below it.
DESIGN = ModelConfig("upkan", _NARROW, _INPUT | {"unfamiliar_above": -3.0}, tile_scale=0)
CROPS = ("bean", "blackgram", "plantvillage")
_SHARES = {
    # In the teacher's batches, and in the student's.
    "coffee": (9, 28),
    "potato": (13, 32),
    "plantdoc": (17, 28),
    "bean healthy": (8, 7),
    "blackgram healthy": (6, 5),
    "plantvillage healthy": (5, 4),
    "bean diseased": (10, 7),
    "blackgram diseased": (10, 6),
    "plantvillage diseased": (8, 3),
    "canopy": (7, 4),
    "scenes": (6, 8),
}


def _joined(label: str, paths: list[Path]) -> PhotoFolder:
    listed = PhotoFolders(**{label: paths}).listed("train")
    return PhotoFolder(paths[0], label, [photo for folder in listed for photo in folder.photos])


def training_data(data: Path) -> tuple[TrainingData, list[str]]:
    """And the name of each set and folder, in their order."""
    sets = {name: open_dataset(data / name) for name in ("coffee", "potato", "plantdoc")}
    folders = {}
    for crop in CROPS:
        kinds = sorted((data / crop / "train").iterdir())
        folders[f"{crop} healthy"] = _joined("healthy", [data / crop / "train/healthy"])
        folders[f"{crop} diseased"] = _joined("diseased", [k for k in kinds if k.name != "healthy"])
    folders["canopy"] = _joined("healthy", [data / "canopy"])
    folders["scenes"] = _joined("background", [data / "scenes"])
    folders["pitting"] = _joined("background", [data / "pitting"])
    return TrainingData([*sets.values()], [*folders.values()]), [*sets, *folders]


def real_photos(data: TrainingData, names: list[str], spec: ImageSpec) -> dict[str, Source]:
    frames = [frames_of(dataset, spec) for dataset in data.datasets]
    frames += [folder_frames(folder, spec) for folder in data.folders]
    photos = dict(zip(names, frames, strict=True))
    for name, source in photos.items():
        if source.familiar and source.allowed[0].sum() > 1:
            photos[name] = made.with_foliage(source, name == "plantdoc" or "healthy" in name)
    return photos


def student_sources(photos: dict[str, Source], spec: ImageSpec) -> list[Source]:
    """From the real photos, once they are model-labelled."""
    photos = dict(photos)
    for name, source in photos.items():
        if "healthy" in name:
            photos[name] = made.in_other_greens(source, 0.65)
        elif "diseased" in name or name == "plantdoc":
            photos[name] = made.in_other_greens(made.trimmed(source), 0.15)
    photos["scenes"] = made.in_leaf_colours(in_parts(photos["scenes"], 0.4), 0.4)
    coffee, potato, plantdoc = masked = [photos[n] for n in ("coffee", "potato", "plantdoc")]
    healthy = [source for name, source in photos.items() if "healthy" in name]
    diseased = [source for name, source in photos.items() if "diseased" in name]
    plain = [coffee, potato, *(source for name, source in photos.items() if "village" in name)]
    grounds = [bare := made.bare_ground(share=1), photos["scenes"], photos["canopy"]]
    field = [
        photos["canopy"],
        *(s for n, s in photos.items() if n in ("bean healthy", "blackgram healthy")),
    ]
    infected = made.infected(healthy, masked + diseased, share=6)
    narrow = made.pasted(plain, grounds, narrow=True, share=5)
    return [
        replace(made.favouring_lesions(coffee), share=_SHARES["coffee"][1]),
        replace(potato, share=_SHARES["potato"][1]),
        *(
            replace(photos[name], share=share, vary=made.vary_in_field)
            for name, (_, share) in _SHARES.items()
            if name in photos and name not in ("coffee", "potato")
        ),
        replace(photos["pitting"], share=0.4),
        bare,
        outliers(spec, [*healthy, *diseased, plantdoc], share=1),
        infected,
        made.pasted(plain, grounds, narrow=False, share=4),
        made.pasted([made.cut_out(healthy, [potato])], [plantdoc], narrow=False, share=6),
        made.pasted([made.cut_out([plantdoc, *diseased], [potato])], field, narrow=False, share=5),
        narrow,
        made.close_ups([*masked, *healthy, *diseased, infected, narrow], share=4),
        made.synthetic_leaves(share=3),
    ]


def _in_detail(read: Reader) -> Frames:
    """Coffee's lesions are a few pixels wide, and a second resampling would soften them."""
    return Frames(read, None, lambda _: (640, 512))


def leaf_task(
    data: Path,
    labels: Path,
    start: Checkpoint | None = None,
    seed: int = 0,
    design: ModelConfig = DESIGN,
    left_out: str | None = None,
) -> TrainingTask:
    """`labels` keeps the teacher's labels. A crop `left_out` is not shown to the student."""
    found, names = training_data(data)
    model = starting_model(design, start, found.datasets, seed)
    model.network.requires_grad_()  # Half of the published first filters must do the work of all.
    photos, spec = real_photos(found, names, model.spec), model.spec
    taught = {
        n: replace(photos[n], share=share) for n, (share, _) in _SHARES.items() if n in photos
    }
    lesion = spec.indices(spec.lesion)
    labelled = model_labelled([*taught.values()], lesion, TeacherConfig(labels), seed)
    photos |= dict(zip(taught, labelled, strict=True))
    photos["coffee"] = frames_of(found.datasets[0], spec, _in_detail)
    shown = {name: source for name, source in photos.items() if name.split()[0] != left_out}
    sources = student_sources(shown, spec)
    return training_task_on(model, found, sources, host=spec.indices(spec.host))


def train_leaf(data: Path, out: Path, schedule: Schedule, start: Checkpoint | None) -> None:
    """`data` holds a folder for each set that the model card names."""
    fit(leaf_task(data, labels_path(out), start, schedule.seed), schedule, out)
