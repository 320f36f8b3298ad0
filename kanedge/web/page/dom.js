// Building the page. Text only ever enters as text nodes, so a name cannot become markup.

export const $ = (id) => document.getElementById(id);

export function el(kind, ...children) {
  const [tag, ...classes] = kind.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  fill(node, ...children);
  return node;
}

export function fill(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter(Boolean));
}

export const facts = (pairs) =>
  el("dl", pairs.filter(Boolean).map(([name, value]) => [el("dt", name), el("dd", String(value))]));

export const sentence = (text) => text[0].toUpperCase() + text.slice(1) + (text.endsWith(".") ? "" : ".");

export const whole = (number) => Math.round(number).toLocaleString("en-US").replaceAll(",", "\u202f");

// A group of buttons of which one is pressed. Gives a function that presses one.
export function choice(group, first, changed) {
  const press = (value) => {
    for (const button of group.children) button.ariaPressed = button.value === value;
    changed(value);
  };
  for (const button of group.children) button.onclick = () => press(button.value);
  press(first);
  return press;
}

// A handler for a button that decides. The second tap of a double tap does nothing.
export function once(decide) {
  let busy = false;
  return async (event) => {
    if (busy || event.detail > 1) return;
    busy = true;
    try {
      await decide();
    } finally {
      busy = false;
    }
  };
}

let toastTimer;
export function toast(text) {
  Object.assign($("toast"), { textContent: sentence(text), hidden: false });
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => ($("toast").hidden = true), 5000);
}

addEventListener("unhandledrejection", (event) => {
  event.preventDefault();
  toast(event.reason.message);
});
