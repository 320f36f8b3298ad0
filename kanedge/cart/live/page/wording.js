// Patients, findings and health, as the page shows them.
import { el, facts, sentence, whole } from "/page/dom.js";

export const personName = ({ name }) => name.replace(/^\^+|[\^=]+$/g, "").replace(/\^+/g, ", ") || "No name";

export const personDetails = ({ id, birth_date, accession, description }) =>
  [
    `ID ${id || "not given"}`,
    birth_date && `born ${birth_date.replace(/^(\d{4})(\d\d)(\d\d)$/, "$1-$2-$3")}`,
    accession && `order ${accession}`,
    description,
  ].filter(Boolean).join(" · ");

const lesion = (datums) => ({ measures }, index, all) => {
  const { unit, longest, perpendicular, depth, depth_from, area, area_interval } = measures;
  const [figure, squared] = unit === "mm" ? [(value) => value.toFixed(1), "mm²"] : [whole, "px"];
  return [
    el("h2", all.length > 1 ? `Lesion ${index + 1}` : "Lesion"),
    el("p.figure", `${figure(longest)} × ${figure(perpendicular)}`, el("small", ` ${unit}`)),
    facts([
      ["Area", `${figure(area)} ${squared}`],
      area_interval && ["90% interval", area_interval.map(figure).join(" to ")],
      [`Below ${datums[depth_from]}`, `${figure(depth)} ${unit}`],
    ]),
  ];
};

export function findings(found, note) {
  const reason = note ?? found?.reason;
  if (!found?.lesions.length) return [el("h2", "Lesion"), reason && el("p", sentence(reason)), el("p.quiet", "Drag a box around a lesion.")];
  return [
    found.lesions.map(lesion(found.datums)),
    el("small", `Box: ${found.box_from[0].toLowerCase()}${found.box_from.slice(1)}`),
    found.cautions.map((caution) => el("p.note", sentence(caution))),
  ];
}

export const marks = (found) => ({
  outlines: found?.outlines,
  boxes: found?.lesions.map(({ box }) => box),
  callipers: found?.lesions.flatMap(({ measures }) => [measures.longest_ends, measures.perpendicular_ends]),
});

export function healthChips({ pacs, spool, results_waiting, results_refused, auto_send }) {
  return [
    auto_send && el("span.chip.warn", "Unverified results are sent"),
    spool !== "ok" && el("span.chip.bad", `Spool: ${spool}`),
    results_refused > 0 && el("span.chip.bad", `${results_refused} refused by the PACS`),
    results_waiting > 0 && el("span.chip.warn", `${results_waiting} to send`),
    el(`span.chip.${pacs === "ok" ? "good" : pacs === "not called yet" ? "quiet" : "warn"}`, `PACS: ${pacs}`),
  ];
}
