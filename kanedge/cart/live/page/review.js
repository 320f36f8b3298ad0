// The tab for images that the scanner sent over DICOM.
import { $, el, once, sentence, toast } from "/page/dom.js";
import { ask, askPacket, inTurn } from "/page/link.js";
import { desk, enable, resetSide, showFrame, showNothing, showPatient, signature, update } from "./desk.js";
import { birth, figures, personName, SIDES } from "./wording.js";

let inbox = [], open = false, chosen = null, shown = null, turn = 0, loaded = 0, wanted = null, breastOnly = false;
const items = new Map(); // by id, so that a thumbnail is fetched once
const decided = new Set(); // ids, which a list that was already on its way may still hold

const clock = (seconds) => new Date(seconds * 1000).toLocaleTimeString([], { hour: "2-digit", minute: "2-digit" });
const joined = (...parts) => parts.filter(Boolean).join(" · ");
const undecided = ({ id }) => !decided.has(id);
const countdown = ({ held_s }) => held_s !== null && `${Math.ceil(held_s)} s`;

function item(image) {
  if (!items.has(image.id)) {
    const picture = Object.assign(el("img"), { alt: "", loading: "lazy", src: `/api/inbox/${image.id}/thumbnail` });
    items.set(image.id, el("li", el("button", picture, el("div", el("span"), el("small"), el("small"), el("small")))));
  }
  const button = items.get(image.id).firstChild, { patient, error, lesions } = image;
  const state = error ? "failed" : !image.revision ? "waiting" : lesions ? "outlined" : "no outline";
  const texts = [
    personName(patient),
    joined(birth(patient), patient.id),
    joined(SIDES[patient.side], patient.description),
    joined(countdown(image) ? `sent in ${countdown(image)}` : state, image.frames > 1 && "loop", clock(image.received)),
  ];
  texts.forEach((text, line) => {
    const node = button.lastChild.children[line];
    if (node.textContent !== text) node.textContent = text;
  });
  button.lastChild.lastChild.classList.toggle("bad", Boolean(error));
  Object.assign(button, { ariaCurrent: image.id === chosen?.id, onclick: () => select(image) });
  return items.get(image.id);
}

function list() {
  for (const id of items.keys()) if (!inbox.some((image) => image.id === id)) items.delete(id);
  const nodes = inbox.map(item);
  update("inbox", inbox.map(({ id }) => id), () => nodes);
  const anatomy = chosen?.patient.anatomy, breast = anatomy === "breast" || (anatomy === "unnamed" && breastOnly);
  const chips = !chosen ? [] : [
    countdown(chosen) && `${breast && chosen.lesions ? "Sent unverified" : "Reported as not measured"} in ${countdown(chosen)}`,
    chosen.resent && "Corrected by the scanner: earlier results are in the PACS",
    anatomy === "unnamed" && !breast && "Its tags name no anatomy",
  ].filter(Boolean);
  update("state", chips, () => chips.map((text) => el("span.chip.warn", text)));
}

// Accept files all of these, so each is named with its figures whichever frame is in view.
function showOutlined(outlined, frames) {
  update("outlined", [frames > 1 && outlined, shown?.frame], () => frames > 1 && outlined.map(({ frame, found }) => {
    const text = `Frame ${frame + 1}: ${found.lesions.map(figures).join(", ")}${found.origin === "finder" ? " (proposed)" : ""}`;
    return Object.assign(el("button", text), { ariaPressed: frame === shown.frame, onclick: () => load(frame) });
  }));
  update("accept", outlined.length > 1 ? `Accept ${outlined.length} frames` : "Accept", String);
}

async function load(frame) {
  const own = ++turn, { id, frames } = chosen;
  try {
    const { facts, image } = await askPacket(`GET /api/inbox/${id}${frame === undefined ? "" : `?frame=${frame}`}`);
    if (own !== turn) return;
    [shown, loaded] = [facts, own];
    showFrame(image, facts, true);
    showOutlined(facts.outlined, frames);
    enable({ box: true, correct: facts.boxes.length, undo: facts.can_undo, reject: true, accept: facts.found?.lesions.length });
    $("loop").hidden = frames < 2;
    if (wanted === null) Object.assign($("frame"), { max: frames - 1, value: facts.frame });
    $("frame-number").textContent = `Frame ${facts.frame + 1} of ${frames}`;
  } catch (fault) {
    if (own !== turn) return;
    shown = null;
    showNothing(sentence(fault.message));
    enable({ reject: true });
  }
}

// The frame that the operator has asked for, which may not be drawn yet.
const reload = () => load($("loop").hidden ? shown?.frame : $("frame").valueAsNumber);

function select(image) {
  [chosen, shown] = [image ?? null, null];
  turn++;
  list();
  showOutlined([], 1);
  resetSide(image?.patient.side);
  $("loop").hidden = true;
  showNothing(image ? "" : "Images that the scanner sends appear here.");
  showPatient(image?.patient, "Nothing to review", image && `received ${clock(image.received)}`);
  if (!image) return;
  $("toast").hidden = true; // "Accepted" must not seem to be said of this one.
  load();
}

async function decide(name, order) {
  const { id } = chosen;
  await inTurn(() => ask(`POST /api/inbox/${id}/${name}`, order));
  toast(name === "accept" ? "accepted, and queued for the PACS" : "rejected, and erased from the cart");
  decided.add(id);
  inbox = inbox.filter(undecided);
  // The next one is not opened, so that a second tap cannot decide on it unseen.
  if (open && chosen?.id === id) leave();
}

function leave() {
  select(null);
  if (!inbox.length) return;
  showNothing("Choose an image from the list.");
  showPatient(null, `${inbox.length} to review`);
}

// A slider moves faster than frames decode, so only its newest place is asked for.
$("frame").oninput = async () => {
  const busy = wanted !== null;
  wanted = $("frame").valueAsNumber;
  if (busy) return;
  for (let asked; chosen && open && asked !== wanted; ) await load((asked = wanted));
  wanted = null;
};

export const review = {
  open() {
    open = true;
    desk.edit = (action, points) => {
      const { id } = chosen, { frame } = shown;
      inTurn(async () => {
        await ask(`POST /api/inbox/${id}/edit`, { frame, action, points });
        if (open && chosen?.id === id) await reload();
      });
    };
    $("accept").onclick = once(() => decide("accept", { revision: shown.revision, ...signature() }));
    $("reject").onclick = once(() => confirm("Erase this image from the cart, and file nothing?") && decide("reject"));
    select(inbox[0]);
  },
  close() {
    open = false;
    turn++;
    $("loop").hidden = true;
    showOutlined([], 1);
  },
  hear(news) {
    const wasEmpty = !inbox.length;
    [inbox, breastOnly] = [news.inbox.filter(undecided), news.breast_only];
    if (!open) return;
    const same = inbox.find(({ id }) => id === chosen?.id);
    if (!chosen && wasEmpty) return select(inbox[0]);
    if (!same) return leave();
    chosen = same;
    // Not while a picture is on its way: a slow one would be given up each second, and never come.
    if (shown && loaded === turn && same.revision > shown.revision) reload();
    list();
  },
};
