// What the live and review tabs share: the picture, the tools, and the operator's decisions.
import { $, choice, el, fill } from "/page/dom.js";
import { Viewer } from "/page/viewer.js";
import { findings, marks, personDetails, personName } from "./wording.js";

// The open tab sets `edit(action, points)`, and the buttons' actions.
export const desk = { edit: null, tool: "box" };
export const viewer = new Viewer($("stage"), (_, points) => desk.edit(desk.tool, points));
export const pickTool = choice($("tools"), "box", (name) => {
  desk.tool = name;
  viewer.tool = name === "add" ? "box" : name;
});
$("undo").onclick = () => desk.edit("undo", []);

// It lasts until the tab is closed, so a shared tablet does not sign for yesterday's operator.
$("operator").value = sessionStorage.operator ?? "";
$("operator").oninput = () => (sessionStorage.operator = $("operator").value);

const last = new Map();
// Live frames come thirty times a second, and most of the page stays as it is.
export function update(id, value, build) {
  const text = JSON.stringify(value ?? null);
  if (last.get(id) !== text) fill($(id), build(value));
  last.set(id, text);
}

export function showPatient(patient, absent, more) {
  update("patient", [patient, absent, more], () =>
    patient
      ? [el("strong", personName(patient)), el("small", personDetails(patient), more && ` · ${more}`)]
      : [el("strong", absent), more && el("small", more)]);
}

// A side that the scanner gave cannot be changed here.
export function resetSide(given = "") {
  Object.assign($("side"), { value: given, disabled: Boolean(given) });
}

export function showFrame(image, facts, editable) {
  const { size, aspect, boxes, clicks, found, note } = facts;
  viewer.show({ image, size, aspect, boxes, clicks, ...marks(found) });
  const remove = editable && ((box) => desk.edit("remove", box));
  update("result", [found, note, editable], () => findings(found, note, remove));
}

export function showNothing(message) {
  viewer.blank(message);
  update("result", null, () => []);
  enable({});
}

export function enable({ box, correct, undo, freeze, reject, accept }) {
  for (const button of $("tools").children) button.disabled = !(button.value === "box" ? box : correct);
  for (const [id, on] of Object.entries({ undo, freeze, reject, accept })) $(id).disabled = !on;
  if (!correct && desk.tool !== "box") pickTool("box");
}

export function signature() {
  if (!$("operator").value.trim()) $("operator").focus();
  return { operator: $("operator").value, side: $("side").value };
}
