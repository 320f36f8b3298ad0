// Patients, findings and health, as the page shows them.
import { el, facts, once, sentence, whole } from "/page/dom.js";

export const personName = ({ name }) => name.replace(/^\^+|[\^=]+$/g, "").replace(/\^+/g, ", ") || "No name";

export const SIDES = { L: "Left", R: "Right" };
export const isoDate = ({ birth_date }) => birth_date.replace(/^(\d{4})(\d\d)(\d\d)$/, "$1-$2-$3");
export const birth = (patient) => patient.birth_date && `born ${isoDate(patient)}`;

export const personDetails = (patient) =>
  [`ID ${patient.id || "not given"}`, birth(patient), patient.accession && `order ${patient.accession}`, patient.description]
    .filter(Boolean).join(" · ");

const rounding = (unit) => (unit === "mm" ? (value) => value.toFixed(1) : whole);
const diameters = ({ unit, longest, perpendicular }) => [longest, perpendicular].map(rounding(unit)).join(" × ");
export const figures = ({ measures }) => `${diameters(measures)} ${measures.unit}`;

const lesion = (datums, remove) => ({ box, measures }, index) => {
  const { unit, depth, depth_from, area, area_interval } = measures, figure = rounding(unit);
  const name = `Lesion ${index + 1}`;
  const button = remove && Object.assign(el("button.plain.end", "Remove"), { ariaLabel: `Remove ${name}`, onclick: once(() => remove(box)) });
  return el("div.lesion",
    el("div.row", el("h2", name), button),
    el("p.figure", diameters(measures), el("small", ` ${unit}`)),
    facts([
      ["Area", `${figure(area)} ${unit === "mm" ? "mm²" : "px"}`],
      area_interval && ["90% interval", area_interval.map(figure).join(" to ")],
      [`Below ${datums[depth_from]}`, `${figure(depth)} ${unit}`],
    ]));
};

export function findings(found, note, remove) {
  const reason = note ?? found?.reason;
  if (!found?.lesions.length) return [el("h2", "Lesion"), reason && el("p", sentence(reason)), el("p.quiet", "Drag a box around a lesion.")];
  return [
    found.cautions.map((caution) => el("p.note", sentence(caution))),
    found.lesions.map(lesion(found.datums, remove)),
    el("small", `Box: ${found.box_from[0].toLowerCase()}${found.box_from.slice(1)}`),
  ];
}

export const marks = (found) => ({
  outlines: found?.outlines,
  labels: found?.lesions.map(({ box }, index) => [index + 1, box[0], box[1]]),
  callipers: found?.lesions.flatMap(({ measures }) => [measures.longest_ends, measures.perpendicular_ends]),
});

export function healthChips(health) {
  const { pacs, spool, commitment, results_refused, results_uncommitted, results_elsewhere } = health;
  const unsent = health.results_waiting - results_elsewhere, asking = ["ok", "not asked yet", "off"].includes(commitment);
  return [
    health.auto_send && el("span.chip.warn", "Unverified results are sent"),
    spool !== "ok" && el("span.chip.bad", spool === "full" ? "The spool is full: new images are refused" : `Spool: ${spool}`),
    results_elsewhere > 0 && el("span.chip.bad", `${results_elsewhere} wait for ${health.earlier_pacs}: start the cart with --take-over`),
    results_refused > 0 && el("span.chip.bad", `${results_refused} refused by the PACS`),
    unsent > 0 && el("span.chip.warn", `${unsent} to send`),
    results_uncommitted > 0 && el(`span.chip.${asking ? "quiet" : "bad"}`, `${results_uncommitted} await commitment${asking ? "" : `: ${commitment}`}`),
    el(`span.chip.${pacs === "ok" ? "good" : pacs === "not called yet" ? "quiet" : "warn"}`, `PACS: ${pacs}`),
  ].filter(Boolean);
}
