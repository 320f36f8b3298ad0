// Choosing whom live frames are filed for.
import { $, el, fill, sentence, toast } from "/page/dom.js";
import { askJson } from "/page/link.js";
import { isoDate, personDetails, personName } from "./wording.js";

async function choose(...request) {
  try {
    const { filed_before } = (await askJson(...request)) ?? {};
    if (filed_before) toast(`${filed_before} already filed under the earlier details. Have them corrected in the PACS`);
    $("patients").close();
  } catch (error) {
    Object.assign($("patient-fault"), { hidden: false, textContent: sentence(error.message) });
  }
}

function step(patient) {
  const button = el("button", el("span.chip", patient.scheduled || "today"),
    el("div", el("span", personName(patient)), el("small", personDetails(patient))));
  return el("li", Object.assign(button, { onclick: () => choose(`POST /api/worklist/${patient.key}`) }));
}

function show(hasWorklist, canEnd, edits) {
  $("scheduled").hidden = !hasWorklist;
  $("end-visit").hidden = $("changing").hidden = !canEnd;
  $("patient-fault").hidden = true;
  $("typed").elements.edits.value = edits;
  $("typed").firstElementChild.textContent = edits ? "Correct a typo" : "Type a patient in";
  $("start").textContent = edits ? "Save" : "Start";
  $("patients").showModal();
}

export function correctPatient(patient, visit) {
  show(false, false, visit);
  const shown = { ...patient, name: patient.name.split("^").length === 2 ? personName(patient) : patient.name, birth_date: isoDate(patient) };
  for (const key of ["name", "id", "accession", "birth_date", "sex"]) $("typed").elements.namedItem(key).value = shown[key];
}

export async function choosePatient(hasWorklist, hasPatient) {
  show(hasWorklist, hasPatient, "");
  if (!hasWorklist) return;
  const say = (text) => fill($("worklist"), el("p.quiet", sentence(text)));
  say("asking the worklist");
  try {
    const steps = await askJson("GET /api/worklist");
    if (steps.length) fill($("worklist"), steps.map(step));
    else say("no ultrasound is scheduled for today");
  } catch (error) {
    say(error.message);
  }
}

$("typed").onsubmit = (event) => {
  event.preventDefault();
  choose("PUT /api/patient", Object.fromEntries(new FormData($("typed"))));
};
$("end-visit").onclick = () => choose("DELETE /api/patient");
$("close").onclick = () => $("patients").close();
$("patients").onclose = () => {
  $("typed").reset();
  fill($("worklist"));
};
