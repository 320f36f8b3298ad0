// The live tab. Every command names the view that was on the screen when it was given.
import { $, el, once, sentence, toast } from "/page/dom.js";
import { ask, askPacket, inTurn } from "/page/link.js";
import { calibrate } from "./calibration.js";
import { desk, enable, resetSide, showFrame, showNothing, showPatient, signature, update } from "./desk.js";
import { choosePatient, correctPatient } from "./patients.js";
import { personName } from "./wording.js";

const SILENCE_MS = 1500;
const SCALES = {
  none: ["warn", "Pixels", "Not calibrated, so lengths are in pixels."],
  lapsed: ["bad", "Calibration lapsed", "The scanner's depth or screen changed, so lengths are in pixels until you calibrate again."],
  calibrated: ["good", "Calibrated", "The calibration lapses if the depth or the scan's geometry changes."],
  sent: ["good", "Scale from sender", "The images carry their own scale."],
};
let now = {}, image = null, run = null, overview = {}, filed = null, sideFor = null;
const frameOf = ({ view }) => view?.split(".")[0];

// After a change of patient, the picture is the scanner's whole screen until it is confirmed.
function askToConfirm({ confirmed, patient, frozen }) {
  $("check").hidden = confirmed !== false;
  $("controls").hidden = confirmed === false;
  $("discard").hidden = !frozen;
  $("confirm").disabled = !image;
  const screen = frozen ? "the screen that was frozen" : "the scanner's screen";
  update("question", patient ? `Does ${screen} show ${personName(patient)}, ID ${patient.id}?` : "The visit has ended.", String);
  update("confirm", patient ? "Yes, this patient" : "Go on with no patient", String);
}

function present(facts, fresh) {
  // The side is chosen afresh for each result. A break in the connection, which names no visit, keeps it.
  // So does a frozen frame whose patient is named or corrected.
  const result = "visit" in facts ? `${facts.visit} ${facts.filed}` : sideFor;
  if (result !== sideFor && !(facts.frozen && frameOf(facts) === frameOf(now))) resetSide();
  sideFor = result;
  [now, image] = [facts, fresh ?? (facts.view ? image : null)];
  const outlined = facts.found?.lesions.length > 0, [level, short, long] = SCALES[facts.scale];
  const working = image && facts.confirmed, { frozen } = facts;
  if (image) {
    showFrame(image, facts, frozen);
    enable(!working ? {} : {
      box: true, correct: frozen && facts.boxes.length, undo: frozen && facts.can_undo,
      freeze: true, reject: frozen || outlined, accept: frozen && outlined && facts.patient,
    });
  } else {
    showNothing(overview.has_source ? sentence(facts.absence) : "There is no live source. Start the cart with --video or --igtl-source.");
  }
  askToConfirm(facts);
  $("result").hidden = $("scale").hidden = facts.confirmed === false;
  showPatient(facts.patient, "No patient", facts.patient ? facts.filed && `${facts.filed}\u00a0filed` : "Nothing is filed until you choose one.");
  const motion = frozen ? "Frozen" : facts.still ? "Still image" : "Live";
  const next = outlined && (frozen ? !facts.patient && "Choose a patient to accept" : "Freeze to correct or accept");
  update("state", [motion, facts.scale, !working, next], () =>
    working && [el(`span.chip.${motion === "Live" ? "good" : "warn"}`, motion), el(`span.chip.${level}`, short), next && el("span.chip", next)]);
  update("scale-state", facts.depth_mm ? `The scan is ${facts.depth_mm.toFixed(1)} mm deep. ${long}` : long, String);
  update("freeze", frozen ? "Resume" : "Freeze", String);
  update("choose", facts.patient ? "Change" : "Choose patient", String);
  $("correct").hidden = !facts.patient || facts.patient.ordered;
  $("calibrate").disabled = !working || frozen || facts.scale === "sent";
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

function command(name, more) {
  const body = { view: now.view, ...more };
  return inTurn(() => ask(`POST /api/live/${name}`, body));
}

export const live = {
  open() {
    [now, image, sideFor] = [{}, null, null];
    desk.edit = (action, points) => command("edit", { action, points });
    $("freeze").onclick = once(() => command(now.frozen ? "resume" : "freeze"));
    $("reject").onclick = once(() => command("reject"));
    $("accept").onclick = once(async () => {
      const { view } = now;
      if (view === filed) return;
      await command("accept", signature());
      filed = view;
      toast("accepted, and queued for the PACS");
    });
    watch((run = {}));
  },
  close() {
    run = null;
    askToConfirm({});
    $("result").hidden = false;
    update("state", null, () => []);
  },
  hear(news) {
    overview = news;
  },
};

$("choose").onclick = () => choosePatient(overview.has_worklist, Boolean(now.patient));
$("correct").onclick = () => correctPatient(now.patient, now.visit);
$("confirm").onclick = once(() => command("confirm"));
$("discard").onclick = () => command("resume");
$("calibrate").onclick = once(async () => {
  const screen = await askPacket("POST /api/live/screen");
  if (!run) return; // The other tab was opened meanwhile.
  live.close();
  await calibrate(screen);
  live.open();
});
