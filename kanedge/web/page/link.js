// Talking to kanedge. A refusal is thrown as an Error that holds its message.

function gone() {
  throw new Error("kanedge does not answer. Is it still running?");
}

export async function ask(line, body, options = {}) {
  const [method, path] = line.split(" ");
  if (body && !(body instanceof Blob)) body = JSON.stringify(body);
  const response = await fetch(path, { method, body, ...options }).catch(gone);
  if (!response.ok) throw new Error(await response.text());
  return response;
}

export const askJson = async (...request) => (await ask(...request)).json();

// Through a request of our own, since a browser tells the page nothing of a link that failed.
export async function download(path) {
  const response = await ask(`GET ${path}`);
  const href = URL.createObjectURL(await response.blob().catch(gone));
  const name = response.headers.get("Content-Disposition").match(/filename="(.+)"/)[1];
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

// A picture with its facts: four bytes of length, JSON, and then a JPEG if there is a picture.
export async function askPacket(...request) {
  const bytes = await (await ask(...request)).arrayBuffer();
  const end = 4 + new DataView(bytes).getUint32(0);
  const facts = JSON.parse(new TextDecoder().decode(bytes.slice(4, end)));
  const image = end < bytes.byteLength ? await createImageBitmap(new Blob([bytes.slice(end)])) : null;
  return { facts, image };
}

// Edits reach the server in the order in which they were made, however quickly that was.
let queue = Promise.resolve();
export function inTurn(job) {
  const done = queue.then(job);
  queue = done.catch(() => {});
  return done.finally(); // A new promise, so that a refusal which no one awaits is still shown.
}
