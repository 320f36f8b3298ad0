// Keeps the office's page up to date. The server's templates have escaped all names.

import { askJson } from "/page/link.js";

const $ = (id) => document.getElementById(id);

async function repeat(job) {
  for (;;) {
    if (!document.hidden) await job().catch((error) => showState(error.message, false));
    await new Promise((resume) => setTimeout(resume, 2000));
  }
}

function showState(text, good) {
  Object.assign($("state"), { textContent: text, className: good ? "" : "caution" });
}

repeat(async () => {
  const { title, state, collecting, robots } = await askJson("GET /api/fleet");
  document.title = $("title").textContent = title;
  showState(state, collecting);
  const scrolled = $("robots").querySelector(".scroll")?.scrollLeft;
  $("robots").innerHTML = robots;
  $("robots").querySelector(".scroll")?.scrollTo(scrolled, 0);
});

let shown = "";
repeat(async () => {
  const { version, maps } = await askJson(`GET /api/maps?has=${shown}`);
  // An open picture would vanish under the reader.
  if (maps && !document.querySelector(".enlarged:target")) [shown, $("maps").innerHTML] = [version, maps];
});
