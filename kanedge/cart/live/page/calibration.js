// Marking known lengths on the scanner's whole screen. It ends when they are taken, or on Cancel.
import { $ } from "/page/dom.js";
import { ask } from "/page/link.js";
import { desk, pickTool, viewer } from "./desk.js";

export async function calibrate({ facts, image }) {
  const lines = {}, field = (way) => $(way).querySelector("input");
  const display = (on) => {
    document.body.classList.toggle("calibrating", on);
    $("calibration").hidden = !on;
    $("tabs").inert = $("who").inert = on;
  };
  const refresh = () => {
    const callipers = Object.values(lines).map((ends) => [ends.slice(0, 2), ends.slice(2)]);
    viewer.show({ image, size: facts.size, callipers });
    for (const way of ["down", "across"]) $(way).hidden = !(field(way).required = way in lines);
    $("set-scale").disabled = !callipers.length;
  };
  desk.edit = (_, ends) => {
    lines[Math.abs(ends[3] - ends[1]) > Math.abs(ends[2] - ends[0]) ? "down" : "across"] = ends;
    refresh();
  };
  viewer.tool = "line";
  $("lengths").reset();
  display(true);
  refresh();
  await new Promise((done) => {
    $("cancel").onclick = done;
    $("lengths").onsubmit = async (event) => {
      event.preventDefault();
      const known = Object.entries(lines).map(([way, ends]) => ({ ends, mm: field(way).value }));
      done(await ask("POST /api/live/calibration", { screen: facts.screen, lines: known }));
    };
  });
  display(false);
  viewer.blank();
  pickTool("box");
}
