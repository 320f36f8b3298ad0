// Files from a drop or a picker, as { name, file } in natural order, without a folder's clutter.

const CLUTTER = /(^|\/)(\.|__MACOSX\/|@eaDir\/|\$RECYCLE\.BIN\/)/;
// These cannot be read, but they are photos, so they must fail by name and not be missed.
const UNREADABLE = /\.(heic|heif|avif|jxl|dng|cr2|cr3|nef|arw|gif)$/i;

function photosAmong(found, suffixes) {
  const isPhoto = (name) => UNREADABLE.test(name) || suffixes.some((end) => name.toLowerCase().endsWith(end));
  const { compare } = new Intl.Collator("en", { numeric: true });
  return found
    .filter(({ name }) => !CLUTTER.test(name) && (!name.includes("/") || isPhoto(name)))
    .sort((a, b) => compare(a.name, b.name));
}

async function walk(entry, found) {
  if (entry.isFile) {
    const file = await new Promise((done, fail) => entry.file(done, fail));
    return found.push({ name: entry.fullPath.slice(1), file });
  }
  const reader = entry.createReader();
  // A folder is read in batches, until an empty one.
  for (let batch; (batch = await new Promise((done, fail) => reader.readEntries(done, fail))).length; ) {
    for (const child of batch) await walk(child, found);
  }
}

export async function dropped(transfer, suffixes) {
  // The browser empties `transfer` at the first wait, so take everything from it now.
  const items = [...transfer.items].map((item) => [item.webkitGetAsEntry(), item.getAsFile()]);
  const found = [];
  for (const [entry, file] of items) {
    if (entry?.isDirectory) await walk(entry, found);
    else if (file) found.push({ name: file.name, file });
  }
  return photosAmong(found, suffixes);
}

export const picked = (files, suffixes) =>
  photosAmong([...files].map((file) => ({ name: file.webkitRelativePath || file.name, file })), suffixes);
