// The live tab. Every order names the view that was on the screen when it was given.
import { $, el, sentence, toast } from "/page/dom.js";
import { ask, askPacket } from "/page/link.js";
import { calibrate } from "./calibration.js";
import { desk, enable, nextPrompt, showFrame, showNothing, showPatient, update } from "./desk.js";
import { choosePatient } from "./patients.js";

const SILENCE_MS = 1500;
const SCALES = {
  none: ["warn", "Pixels", "Not calibrated, so lengths are in pixels."],
  lapsed: ["bad", "Calibration lapsed", "The scanner's depth or screen changed, so lengths are in pixels until you calibrate again."],
  calibrated: ["good", "Calibrated", "The calibration lapses if the depth or the scan's geometry changes."],
  sent: ["good", "Scale from sender", "The images carry their own scale."],
};
let now = {}, image = null, run = null, overview = {};

function present(facts, fresh) {
  [now, image] = [facts, fresh ?? (facts.view ? image : null)];
  const outlined = facts.found?.lesions.length > 0, [level, short, long] = SCALES[facts.scale];
  if (image) {
    showFrame(image, facts, facts.clicks);
    const held = facts.frozen && outlined;
    enable({ box: true, correct: held, freeze: true, reject: facts.frozen || outlined, accept: held && facts.patient });
  } else {
    showNothing(overview.has_source ? sentence(facts.absence) : "There is no live source. Start the cart with --video or --igtl-source.");
  }
  showPatient(facts.patient, "No patient", facts.patient ? facts.filed && `${facts.filed}\u00a0filed` : "Nothing is filed until you choose one.");
  const motion = facts.frozen ? "Frozen" : facts.still ? "Still image" : "Live";
  const next = outlined && (facts.frozen ? !facts.patient && "Choose a patient to accept" : "Freeze to correct or accept");
  update("state", [motion, facts.scale, !image, next], () =>
    image && [el(`span.chip.${motion === "Live" ? "good" : "warn"}`, motion), el(`span.chip.${level}`, short), next && el("span.chip", next)]);
  update("scale-state", facts.depth_mm ? `The scan is ${facts.depth_mm.toFixed(1)} mm deep. ${long}` : long, String);
  update("freeze", facts.frozen ? "Resume" : "Freeze", String);
  update("choose", facts.patient ? "Change" : "Choose patient", String);
  $("calibrate").disabled = !image || facts.frozen || facts.scale === "sent";
}

async function watch(own) {
  while (run === own) {
    try {
      const signal = AbortSignal.timeout(SILENCE_MS);
      const seen = await askPacket(`GET /api/live?after=${now.version ?? -1}&have=${now.view}`, null, { signal });
      if (run === own) present(seen.facts, seen.image);
    } catch {
      if (run !== own) return;
      present({ scale: "none", absence: "kanedge does not answer" }, null);
      showPatient(null, "Not connected");
      await new Promise((done) => setTimeout(done, 500));
    }
  }
}

const order = (name, more) => ask(`POST /api/live/${name}`, { view: now.view, ...more });

export const live = {
  open() {
    [now, image] = [{}, null];
    desk.drawn = (tool, points) => order("prompt", nextPrompt(now.found, now.clicks, tool, points));
    $("freeze").onclick = () => order(now.frozen ? "resume" : "freeze");
    $("reject").onclick = () => order("reject");
    $("accept").onclick = async () => {
      await order("accept", { operator: $("operator").value });
      toast("accepted, and queued for the PACS");
    };
    watch((run = {}));
  },
  close() {
    run = null;
    update("state", null, () => []);
  },
  hear(news) {
    overview = news;
  },
};

$("choose").onclick = () => choosePatient(overview.has_worklist, Boolean(now.patient));
$("calibrate").onclick = async () => {
  const screen = await askPacket("POST /api/live/screen");
  live.close();
  await calibrate(screen);
  live.open();
};
