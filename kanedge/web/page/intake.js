// Files from a drop or a picker, as { name, file } in natural order.

const { compare } = new Intl.Collator("en", { numeric: true });
const inOrder = (found) => found.sort((a, b) => compare(a.name, b.name));

// Why a file in a folder is passed over, or null to add it. A system's clutter is not worth a word.
export function whyPassedOver(name, { suffixes, clutter }) {
  const parts = name.split("/").slice(1), isClutter = new RegExp(`^(${clutter})$`);
  if (!parts.length) return isClutter.test(name) ? "" : null;
  if (parts.some((part) => isClutter.test(part))) return "";
  if (parts.some((part) => part.startsWith("."))) return "hidden";
  return suffixes.some((end) => name.toLowerCase().endsWith(end)) ? null : "not named as a photo";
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

export async function dropped(transfer) {
  // The browser empties `transfer` at the first wait, so take everything from it now.
  const items = [...transfer.items].map((item) => [item.webkitGetAsEntry(), item.getAsFile()]);
  const found = [];
  for (const [entry, file] of items) {
    if (entry?.isDirectory) await walk(entry, found);
    else if (file) found.push({ name: file.name, file });
  }
  return inOrder(found);
}

export const picked = (files) =>
  inOrder([...files].map((file) => ({ name: file.webkitRelativePath || file.name, file })));
