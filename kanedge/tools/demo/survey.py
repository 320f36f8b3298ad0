"""Two drives through a synthetic field, a week apart, over MQTT to the collector and its map."""

import threading
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from kanedge.errors import CheckFailed
from kanedge.fleet.broker import broker_at
from kanedge.fleet.recorder import Recorder, RecorderSettings
from kanedge.fleet.survey.collector import Collector
from kanedge.fleet.survey.report import write_report
from kanedge.tasks.images.predictor import ImagePredictor
from kanedge.tools.demo.broker import embedded_broker
from kanedge.tools.demo.drive import synthetic_drive


def survey_synthetic_field(model: ImagePredictor, out: Path) -> tuple[int, Path]:
    """Gives the number of results in the survey, and the map."""
    with TemporaryDirectory() as scratch, embedded_broker() as url:
        survey, stop = Path(scratch, "synthetic field.db"), threading.Event()
        collector = Collector(broker_at(url), survey)
        thread = threading.Thread(target=collector.run, args=(stop,))
        thread.start()
        try:
            with closing(Recorder(RecorderSettings("demo", url, outbox_dir=scratch))) as recorder:
                for days_ago in (7, 0):
                    for frame in synthetic_drive(days_ago):
                        recorder.inspect(model, frame)
                recorder.finish()
        finally:
            stop.set()
            thread.join()
        if collector.tally.stored != recorder.recorded:
            raise CheckFailed(f"{recorder.recorded} results were recorded, but {collector.tally}")
        return collector.tally.stored, write_report(survey, out)
