"""Writes samples of stored formats with the kanedge that is on the path, from drawn data.

When a release changes a format, run this in its checkout, and commit the new folder:

    python -m tests.stored.make RELEASE NAME...

Never write a released folder again: its worth is that an earlier kanedge made it.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import ExifTags, Image

import kanedge
from tests import samples
from tests.mosquitto import Mosquitto
from tests.waiting import until

KANEDGE = [sys.executable, "-m", "kanedge"]
UPKAN = "--model upkan-large --option conv_widths=8,8 --option kan_widths=8,8 --option kan_layers=1"


def run(line):
    command = [*KANEDGE, *line.split()]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def model(out, data, source, config, target="cpu"):
    """A checkpoint, its INT8 bundle, an input, and what each of the two made of it."""
    run(f"train {data} {config} --out model.safetensors")
    run(f"export model.safetensors --int8 --target {target} --out bundle")
    shutil.copy("model.safetensors", out)
    shutil.copy(source, out)
    shutil.copytree("bundle", out / "bundle")
    for name, path in (("checkpoint", "model.safetensors"), ("bundle", "bundle")):
        lines = run(f"run {path} {source} --json --out {name}-results")
        (out / f"{name}.jsonl").write_text(lines)
        if mask := json.loads(lines.splitlines()[0]).get("mask"):
            shutil.copy(mask, out / f"{name}-mask{''.join(Path(mask).suffixes)}")


def leaves(out, config, target="cpu"):
    samples.save(Path("input.png"), samples.leaf_photo((128, 112), (25.0,))[0])
    config += " --epochs 60 --learning-rate 0.01 --grade-limits 2,9,40"
    model(out, samples.write_set(Path("leaves")), "input.png", config, target)


def upkan(out):
    leaves(out, f"{UPKAN} --size 64")


def tiled(out):
    leaves(out, f"{UPKAN} --size 64 --tile-scale 0.75", "all")


def volumes(out):
    from tests.volumes import write_volumes

    data = write_volumes(Path("heads"), 12, 3)
    shutil.copy(data / "val/images/head_12.nii.gz", "input.nii.gz")
    config = "--model ukan-se-3d --option widths=24,8,8 --option kan_layers=1"
    config += " --epochs 30 --learning-rate 0.012"
    model(out, data, "input.nii.gz", config)


def signals(out):
    from tests.signals import write_beats, write_signals

    config = "--model kcae --option width=8 --epochs 60"
    model(out, write_signals(Path("beats")), write_beats(Path("input.txt"), 4), config)


def fleet(out):
    """Two results are in the survey. In the outbox, two await a receipt and two are unsent."""
    for index in range(6):
        exif = Image.Exif()
        exif[ExifTags.IFD.GPSInfo] = {1: "N", 2: (45, 0, index), 3: "E", 4: (7, 0, 0)}
        photo = samples.leaf_photo((256, 256), (5.0 + 5 * index,))[0]
        samples.save(Path(f"{index // 2}/{index}.jpg"), photo, exif=exif, quality=95)
    with Mosquitto(Path.cwd()) as broker:
        link = f"--mqtt {broker.url} --robot-id rover --outbox-dir outbox"
        collect = [*KANEDGE, "collect", "--mqtt", broker.url, "--out", "survey.db"]
        with subprocess.Popen(collect) as collector:
            lines = run(f"run leaf 0 --json {link}")
            until(lambda: str(broker.port) not in run(f"outbox {link}"), 300)
            collector.terminate()
        lines += run(f"run leaf 1 --json {link}")
    lines += run(f"run leaf 2 --json {link}")
    (out / "results.jsonl").write_text(lines)
    for path in ("survey.db", "outbox/outbox.db"):
        assert not Path(f"{path}-wal").exists()
        shutil.copy(path, out)


def robot(out):
    """A robot's folder, with a model and a switch set by remote control, and a doubtful frame."""
    from kanedge.fleet.inspector import Inspector, Settings
    from kanedge.io.frames import Frame
    from kanedge.io.photos import Photo

    inspector = Inspector(Settings("rover", outbox_dir="robot", remote_control=True))
    frame = Frame("camera", "camera", Photo(samples.leaf_photo((128, 112))[0], (128, 112)))
    inspector._recorder.hard_frames.offer(frame, 0.5, inspector.model.label)
    inspector.controls.choose_model("surface")
    inspector.controls.switch(False, remote=True)
    inspector.close()
    shutil.copytree("robot", out, dirs_exist_ok=True, ignore=shutil.ignore_patterns("*.log"))


def spool(out):
    """An image that awaits its operator, and a frame's four objects that await a PACS."""
    from kanedge.cart.patients import Patient
    from kanedge.cart.service import Cart
    from kanedge.cart.settings import CartSettings
    from kanedge.web.prompts import Edit
    from tests import dcmtk, scanner

    rgb, _, box = scanner.drawn_scan(size=(160, 128))
    settings = CartSettings(dicom_port=0, spool_dir="spool")
    with Cart(kanedge.load("ultrasound", brief=True), settings) as cart:
        path = scanner.written(scanner.image(rgb[..., 0]), "sent.dcm")
        assert dcmtk.storescu(cart.dicom_port, path) == [0]
        (image,) = until(lambda: [image for image in cart.inbox.images() if image.revision])
        (lesion,) = cart.inbox.edit(image.id, 0, Edit(action="box", points=box)).outlined[0].lesions
        cart.file_frame(Patient.typed("Drawn^Ada", "DEMO-1"), rgb, cart.examine(rgb, box), "Ann")
    (out / "measures.json").write_text(json.dumps(vars(lesion.measures)))
    shutil.copytree("spool", out / "spool", ignore=shutil.ignore_patterns("*.lock"))


if __name__ == "__main__":
    release = Path(__file__).resolve().with_name(sys.argv[1])
    for name in sys.argv[2:]:
        with TemporaryDirectory() as scratch:
            os.chdir(scratch)
            (made := Path("made").resolve()).mkdir()
            globals()[name](made)
            shutil.copytree(made, release / name)
