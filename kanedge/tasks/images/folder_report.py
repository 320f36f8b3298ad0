"""`kanedge eval` on photos that have no masks: false alarms, disease found, and the worst."""

from dataclasses import asdict, astuple, dataclass
from functools import cached_property
from pathlib import Path

from kanedge.data.folders import PhotoFolders
from kanedge.errors import InputError
from kanedge.io.photos import read_photo
from kanedge.reports import write_page
from kanedge.reports.pictures import thumbnail
from kanedge.reports.tables import Table, table_row
from kanedge.tasks.images.evaluation.folders import FolderScores, PhotoScore, score_photos, summed
from kanedge.tasks.images.overlay import legend
from kanedge.tasks.images.predictor import ImagePredictor
from kanedge.tasks.interface import Summary

_WORST = 10


@dataclass(frozen=True)
class FolderReport:
    model: ImagePredictor
    photos: list[PhotoScore]
    left_out: int

    @classmethod
    def of(cls, model: ImagePredictor, folders: PhotoFolders) -> "FolderReport":
        if (folders.healthy or folders.diseased) and not model.spec.absent_if_healthy:
            raise InputError("--healthy and --diseased need a model with a lesion class")
        listed = folders.listed("val")
        if not (photos := score_photos(model, listed)):
            raise InputError("none of the folders' images can be used")
        return cls(model, photos, sum(len(folder.photos) for folder in listed) - len(photos))

    @cached_property
    def scores(self) -> FolderScores:
        return summed(self.photos)

    @property
    def table(self) -> Table:
        return Table(
            "Photos without masks, in percent. One that is marked or has no result finds nothing.",
            ["folder", "images", "disease found", "over 1%", "marked or no result"],
            [table_row(label, astuple(score)) for label, score in self.scores.labels.items()],
        )

    @property
    def lines(self) -> list[str]:
        figures = {
            "False alarms: {:.1f}% of healthy photos": self.scores.false_alarms_pct,
            "Disease found: {:.1f}% of diseased photos": self.scores.disease_found_pct,
            "AUROC, diseased against healthy: {:.3f}": self.scores.auroc,
        }
        return [line.format(value) for line, value in figures.items() if value is not None]

    @property
    def legend(self) -> dict[str, str]:
        return legend(self.model.spec)

    def _picture(self, path: Path) -> str:
        result = self.model.predict_photo(photo := read_photo(path, self.model.spec.decode_size))
        return thumbnail(photo.rgb, result.mask, self.model.spec)

    @property
    def worst(self) -> dict[str, list[tuple[PhotoScore, str]]]:
        """For each label: the diseased photos with least found, and the others with most."""
        ranked = sorted(self.photos, key=lambda photo: photo.amount_pct)
        chosen = {
            label: [p for p in ranked if p.label == label]
            if label == "diseased"
            else [p for p in reversed(ranked) if p.label == label and p.amount_pct]
            for label in self.scores.labels
        }
        return {
            label: [(photo, self._picture(photo.path)) for photo in photos[:_WORST]]
            for label, photos in chosen.items()
        }

    def summary(self) -> Summary:
        return Summary(
            {"folders": asdict(self.scores) | {"left_out": self.left_out}},
            [self.table, *self.lines],
            self.left_out > 0,
            write_page=lambda out: write_page(
                out, "eval", "folders", model=self.model, folders=self
            ),
        )


def summarize(model: ImagePredictor, folders: PhotoFolders) -> Summary:
    return FolderReport.of(model, folders).summary()
