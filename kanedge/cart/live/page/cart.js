import { $, choice, el } from "/page/dom.js";
import { askJson } from "/page/link.js";
import { showNothing, showPatient, update } from "./desk.js";
import { live } from "./live.js";
import { review } from "./review.js";
import { healthChips } from "./wording.js";

const tabs = { live, review };
const SILENCE_MS = 10_000;

async function listen() {
  const news = await askJson("GET /api/cart", null, { signal: AbortSignal.timeout(SILENCE_MS) }).catch(() => null);
  setTimeout(listen, 1000);
  update("health", news && healthChips(news.health).map((chip) => chip.textContent), () =>
    news ? healthChips(news.health) : el("span.chip.bad", "Not connected"));
  if (!news) return null;
  update("waiting", news.health.images_waiting || "", String);
  for (const tab of Object.values(tabs)) tab.hear(news);
  return news;
}

const first = await listen();
// Not before, when a tap on a button would have done nothing.
document.querySelector("main").hidden = $("tabs").hidden = false;
choice($("tabs"), first?.has_source ? "live" : "review", (name) => {
  for (const tab of Object.values(tabs)) tab.close();
  showNothing("");
  showPatient(null, "");
  document.body.classList.toggle("review", name === "review");
  document.querySelector("nav").hidden = name !== "review";
  tabs[name].open();
});
