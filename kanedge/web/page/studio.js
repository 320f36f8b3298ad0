import { browserCamera, serverCamera } from "./camera.js";
import { $, choice, el, facts, fill, sentence, toast } from "./dom.js";
import { dropped, picked, whyPassedOver } from "./intake.js";
import { ask, askJson, askPacket, download, inTurn } from "./link.js";
import { fileName, forgetNames, whereabouts } from "./namesakes.js";
import { brief, panel } from "./results.js";
import { Viewer } from "./viewer.js";

const NO_PROMPT = { boxes: [], clicks: [] };
const studio = await askJson("GET /api/studio");
const photos = new Map(); // id to { photo, item }
const passedOver = new Map(); // why to names
const viewer = new Viewer($("stage"), drawn);
let selected = null, layer = "overlay", watching = null, waiting = 0, showing = 0;
let uploads = Promise.resolve();

function refresh() {
  const started = Boolean(photos.size || watching || waiting);
  $("welcome").hidden = started;
  document.querySelector("main").hidden = $("actions").hidden = !started;
  $("watching").hidden = !watching;
  showPassedOver();
  $("count").textContent = `${photos.size} photo${photos.size === 1 ? "" : "s"}${waiting ? `, ${waiting} to go` : ""}`;
  for (const button of document.querySelectorAll("[data-download], #clear")) button.disabled = !photos.size || waiting > 0;
}

function list(photo) {
  const known = photos.get(photo.id) ?? { item: $("photos").appendChild(el("li")) };
  const picture = photo.error
    ? el("span.blank", "!")
    : Object.assign(el("img"), { alt: "", loading: "lazy", src: `/api/photos/${photo.id}/thumbnail?${photo.revision}` });
  const button = el("button", picture, el("div", el("span", fileName(photo.name)), whereabouts(photo), brief(photo)));
  fill(known.item, Object.assign(button, { title: photo.name, ariaCurrent: photo.id === selected, onclick: () => select(photo.id) }));
  photos.set(photo.id, Object.assign(known, { photo }));
}

function present(photo, image) {
  if (image) viewer.show({ image, size: photo.size, ...photo.prompt });
  else viewer.blank(sentence(photo.error));
  fill($("result"), panel(photo, studio.grade_limits));
  $("undo").disabled = !(photo.can_undo ?? photo.prompt?.boxes.length);
  fill($("about"), photo.name && [
    el("h2", "File"), el("p", photo.name), photo.size && facts([["Size", photo.size.join(" × ")]]),
    Object.assign(el("button.danger", "Remove"), { onclick: () => remove(photo.id) }),
  ]);
}

async function show() {
  const turn = ++showing, photo = photos.get(selected)?.photo;
  if (!photo) return;
  if (photo.error) return present(photo);
  const { facts, image } = await askPacket(`GET /api/photos/${photo.id}/${layer}`);
  if (turn !== showing) return;
  if (facts.revision > photos.get(photo.id).photo.revision) list(facts);
  present(facts, image);
}

// Nothing of one photo may stay on the screen under another's name.
function mark(id) {
  photos.get(selected)?.item.firstChild.removeAttribute("aria-current");
  photos.get(id)?.item.firstChild.setAttribute("aria-current", "true");
  [selected, watching] = [id, null];
  showing++;
  viewer.blank();
  fill($("result"));
  fill($("about"));
}

async function select(id) {
  mark(id);
  refresh();
  if (id) scrollTo(0, 0);
  await show();
}

function neighbour(step) {
  const ids = [...photos.keys()];
  return ids[ids.indexOf(selected) + step];
}

async function remove(id) {
  const next = neighbour(1) ?? neighbour(-1);
  await ask(`DELETE /api/photos/${id}`);
  photos.get(id).item.remove();
  photos.delete(id);
  await select(next);
}

async function upload({ name, file, prompt = NO_PROMPT }) {
  const headers = { "X-Name": encodeURIComponent(name.toWellFormed?.() ?? name), "X-Prompt": JSON.stringify(prompt) };
  const fits = file.size <= studio.max_bytes;
  const photo = await askJson(fits ? "POST /api/photos" : "POST /api/oversized", fits ? file : null, { headers });
  if (photo) list(photo);
  else passOver(name, "made by kanedge");
  if (photo && !selected && !watching) select(photo.id);
}

function passOver(name, why) {
  (passedOver.get(why) ?? passedOver.set(why, []).get(why)).push(fileName(name));
}

function showPassedOver() {
  const total = [...passedOver.values()].reduce((sum, names) => sum + names.length, 0);
  const parts = [...passedOver].map(([why, names]) =>
    `${names.length} ${why} (${names.slice(0, 3).join(", ")}${names.length > 3 ? ", …" : ""})`);
  for (const note of document.querySelectorAll(".passed")) {
    Object.assign(note, { hidden: !total, textContent: `Passed over ${total} file${total === 1 ? "" : "s"}: ${parts.join("; ")}.` });
  }
}

function add(found) {
  const files = found.filter(({ name }) => {
    const why = whyPassedOver(name, studio);
    if (why) passOver(name, why);
    return why === null;
  });
  refresh();
  if (!files.length) return toast("there are no photos in that");
  waiting += files.length;
  refresh();
  uploads = uploads.then(async () => {
    let left = files.length;
    try {
      for (const file of files) {
        await upload(file);
        [left, waiting] = [left - 1, waiting - 1];
        refresh();
      }
    } catch (error) {
      toast(`${left} not added: ${error.message}`);
      waiting -= left;
      refresh();
    }
  });
}

// The server keeps a photo's boxes and clicks. A camera's frames are not kept, so the page has those.
function edit(action, points = []) {
  if (watching) {
    const { boxes, clicks } = watching.prompt;
    if (action === "undo") watching.prompt = NO_PROMPT;
    else if (action === "add") watching.prompt = { boxes: [points], clicks: [] };
    else if (boxes.length) watching.prompt = { boxes, clicks: [...clicks, [...points, action === "include"]] };
    else toast("draw a box first");
    return;
  }
  const id = selected;
  inTurn(async () => {
    list(await askJson(`POST /api/photos/${id}/edit`, { action, points }));
    await show();
  });
}

function drawn(tool, points) {
  edit(tool === "box" ? "add" : tool, points);
}

async function watch() {
  if (watching) return;
  const camera = studio.camera ? serverCamera() : await browserCamera();
  mark(null);
  const own = (watching = { prompt: NO_PROMPT, shown: null });
  refresh();
  viewer.blank("Waiting for the camera…");
  try {
    while (watching === own) {
      const file = await camera.next(), { prompt } = own, headers = { "X-Prompt": JSON.stringify(prompt) };
      const seen = await askPacket(`POST /api/glance/${layer}`, file, { headers }).catch((error) => {
        if (prompt === NO_PROMPT) throw error;
        own.prompt = NO_PROMPT;
        toast(error.message);
      });
      if (!seen || watching !== own) continue;
      own.shown = { file, prompt };
      present(seen.facts, seen.image);
    }
  } finally {
    camera.close();
    if (watching === own) select([...photos.keys()].pop());
  }
}

async function save(button) {
  button.disabled = true;
  try {
    await download(button.dataset.download);
  } catch (error) {
    return toast(`nothing was downloaded: ${error.message}`);
  } finally {
    refresh();
  }
  const left = [...photos.values()].filter(({ photo }) => !photo.is_measured).length;
  if (left && button.id === "labels") toast(`left out ${left} photo${left === 1 ? " that was" : "s that were"} not measured`);
}

for (const button of document.querySelectorAll("[data-pick]")) button.onclick = () => $(button.dataset.pick).click();
for (const button of document.querySelectorAll("[data-camera]")) button.onclick = watch;
for (const button of document.querySelectorAll("[data-download]")) {
  button.onclick = () => save(button);
}
for (const input of [$("files"), $("folder")]) {
  input.onchange = () => {
    add(picked(input.files));
    input.value = "";
  };
}
document.ondragover = document.ondragleave = (event) => {
  event.preventDefault();
  document.body.classList.toggle("dropping", event.type === "dragover");
};
document.ondrop = async (event) => {
  document.ondragleave(event);
  add(await dropped(event.dataTransfer));
};
document.onkeydown = (event) => {
  const step = { ArrowDown: 1, ArrowRight: 1, ArrowUp: -1, ArrowLeft: -1 }[event.key];
  if (!step || !selected || event.altKey || !neighbour(step)) return;
  event.preventDefault();
  select(neighbour(step));
  photos.get(selected).item.scrollIntoView({ block: "nearest" });
};
$("undo").onclick = () => edit("undo");
onfocus = () => watching || show(); // Another tab may have edited this photo.
$("stop").onclick = () => select([...photos.keys()].pop());
$("keep").onclick = () => {
  const name = `camera-${String(photos.size + waiting + 1).padStart(3, "0")}.jpg`;
  if (watching.shown) add([{ name, ...watching.shown }]);
};
$("clear").onclick = async () => {
  if (!confirm("Remove every photo and result from the studio?")) return;
  await ask("DELETE /api/photos");
  photos.clear();
  passedOver.clear();
  forgetNames();
  fill($("photos"));
  select(null);
};

$("model").textContent = studio.model.split("@")[0];
$("model").title = `${studio.model} on ${studio.backend}`;
$("promise").textContent = studio.prompted
  ? "Then drag a box around each lesion, to see its outline, its area and how sure the model is."
  : "Each one is outlined and measured. Download the results, or the masks to correct and train on.";
$("limits").textContent = `JPEG, PNG, TIFF, HEIC, AVIF, WebP, BMP or PPM, up to ${studio.max_bytes / 1e6} MB each. Nothing is sent to the internet.`;
$("doubt-meaning").textContent = studio.prompted
  ? "The standard deviation of each pixel's probability."
  : "The chance that the model gives to a class other than the one it chose.";
fill($("classes"), el("div.row", Object.entries(studio.legend).map(([name, colour]) => {
  const swatch = el("i.swatch");
  swatch.style.background = colour;
  return el("small", swatch, name);
})));
choice($("layers"), layer, (name) => {
  layer = name;
  $("classes").hidden = name !== "overlay";
  $("doubt").hidden = name !== "uncertainty";
  show();
});
$("prompting").hidden = !studio.prompted;
if (studio.prompted) choice($("tools"), "box", (name) => (viewer.tool = name));
studio.photos.forEach(list);
select(studio.photos[0]?.id);
