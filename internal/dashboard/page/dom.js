// Everything is built from nodes and never from markup, so users' text stays text.

export const byId = (id) => document.getElementById(id);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else node.setAttribute(name, value);
  }
  node.append(...children);
  return node;
}

export const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const row = (attributes, ...cells) => html("tr", attributes, ...cells.map((cell) => html("td", {}, cell)));

const drawn = new WeakMap();

// redraw leaves a node alone while its data is the same, which keeps focus, hover and clicks.
export function redraw(node, data, build) {
  const key = JSON.stringify(data);
  if (drawn.get(node) !== key) node.replaceChildren(...build());
  drawn.set(node, key);
}

export const plural = (n, one, many = `${one}s`) => `${n} ${n === 1 ? one : many}`;

export const milliseconds = (ns) => (ns / 1e6).toFixed(ns < 1e7 ? 1 : 0);
