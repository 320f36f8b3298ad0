// Tells photos of one name apart in the list: by their folders, or else by a number.
import { el } from "./dom.js";

const groups = new Map(); // A file's name to its photos' labels by id, and their count by path.

export const fileName = (path) => path.split("/").pop();

// The line under a photo's name. It stays empty until there is a namesake.
export function whereabouts({ id, name }) {
  const group = groups.get(fileName(name)) ?? { labels: new Map(), copies: new Map() };
  groups.set(fileName(name), group);
  if (!group.labels.has(id)) {
    const copy = (group.copies.get(name) ?? 0) + 1, folder = name.slice(0, -fileName(name).length - 1);
    const text = [folder, (copy > 1 || !folder) && `no. ${copy}`].filter(Boolean).join(", ");
    group.copies.set(name, copy);
    group.labels.set(id, Object.assign(el("small.where", text), { hidden: !group.labels.size }));
    group.labels.values().next().value.hidden = group.labels.size === 1;
  }
  return group.labels.get(id);
}

export const forgetNames = () => groups.clear();
