// A photo's result in words: a line for the list, and the panel.
import { el, facts, sentence, whole } from "./dom.js";

const GRADES = ["healthy", "mild", "moderate", "severe"];
const MARKS = {
  blurred: "The photo is blurred, so do not trust this result.",
  underexposed: "The photo is too dark, so do not trust this result.",
  overexposed: "The photo is too bright, so do not trust this result.",
  "cut off": "A lesion reaches the image's edge, and may be larger.",
  unfamiliar: "This is unlike what the model was trained on, so do not trust this result.",
};

const percent = (value) => value.toFixed(value && value < 1 ? 2 : 1);

export function brief({ error, reading }) {
  if (error) return el("small.bad", error);
  if (!reading) return el("small", "needs a box");
  if (reading.reason) return el("small", reading.reason);
  const findings = reading.prompted?.findings ?? [];
  const marks = [...reading.quality, ...(findings.some((found) => found.check) ? ["check"] : [])];
  const measure = findings.length
    ? findings.map((found) => `${whole(found.area_px)} px`).join(", ")
    : reading.severity_pct === null ? "segmented" : `${percent(reading.severity_pct)}% · ${reading.grade}`;
  return el("small", [measure, ...marks].join(" · "));
}

function severity(reading, limits) {
  const steps = GRADES.map((grade, index) =>
    el(`small.${grade}${grade === reading.grade ? ".now" : ""}`, index ? `≥ ${limits[index - 1]}%` : "0%"));
  const leaves = reading.leaves.length > 1 ? reading.leaves : [];
  return [
    el("h2", "Severity"),
    el("div.row", el("span.figure", percent(reading.severity_pct), el("small", ` % of ${reading.basis}`)),
      el(`span.chip.end.${reading.grade}`, reading.grade)),
    el("div.grades", steps),
    facts([
      ["Lesions", reading.lesion_count],
      ...leaves.slice(0, 8).map((leaf, index) => [`Leaf ${index + 1} by size`, `${percent(leaf.severity_pct)}%`]),
      leaves.length > 8 && ["Smaller leaves", leaves.length - 8],
    ]),
  ];
}

function finding({ area_px, area_interval_px, check, longest, perpendicular }, index, all) {
  const title = el("h2", all.length > 1 ? `Area in box ${index + 1}` : "Area");
  if (!area_px) return [title, el("p.quiet", "Nothing was found in this box.")];
  return [
    title,
    el("div.row", el("span.figure", whole(area_px), el("small", " px")), check && el("span.chip.warn.end", "check this one")),
    facts([
      area_interval_px && ["90% interval", `${area_interval_px.map(whole).join(" to ")} px`],
      ["Diameters", `${whole(longest)} × ${whole(perpendicular)} px`],
    ]),
  ];
}

export function panel({ error, reading }, limits) {
  if (error) return [el("h2", "Failed"), el("p.note", sentence(error))];
  if (!reading) return [el("h2", "Area"), el("p", "Drag a box around a lesion."), el("small", "Then click with Include or Exclude to correct its outline.")];
  if (reading.reason) return [el("h2", "Not measured"), el("p.note", sentence(reading.reason))];
  const marks = reading.quality.map((mark) => el("p.note", MARKS[mark] ?? mark));
  if (reading.prompted) return [reading.prompted.findings.map(finding), marks];
  return [reading.severity_pct === null ? el("p.quiet", "This model gives only masks.") : severity(reading, limits), marks];
}
