// All text goes in through textContent, so whatever a name or a message holds stays text.
export const $ = (selector, within = document) => within.querySelector(selector);

export const element = (tag, textContent) => Object.assign(document.createElement(tag), { textContent });

export const fromTemplate = (selector) => $(selector).content.firstElementChild.cloneNode(true);

/** Writing the same text again would clear a selection, and make a screen reader repeat it. */
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

export function showBadge(badge, text, kind) {
  setText(badge, text);
  badge.className = `badge ${kind}`;
}

/** Unlike `disabled`, this leaves the keyboard's focus where it is. */
export function setAvailable(button, isAvailable) {
  button.setAttribute('aria-disabled', String(!isAvailable));
}

export const isAvailable = (button) => button.getAttribute('aria-disabled') !== 'true';

/** Keeps the nodes of items that stay, or a click or the focus could land on one that has just been replaced. */
export function showList(list, items, create, update = () => {}) {
  const nodes = new Map([...list.children].map((node) => [node.dataset.id, node]));
  const ids = new Set(items.map(({ id }) => id));
  for (const [id, node] of nodes) {
    if (!ids.has(id)) node.remove();
  }
  for (const [index, item] of items.entries()) {
    const node = nodes.get(item.id) ?? create(item);
    node.dataset.id = item.id;
    if (list.children[index] !== node) list.insertBefore(node, list.children[index] ?? null);
    update(node, item);
  }
}

export async function call(method, path, body, headers = {}) {
  const init = body ? { headers: { 'content-type': 'application/json', ...headers }, body: JSON.stringify(body) } : {};
  try {
    const response = await fetch(path, { method, signal: AbortSignal.timeout(30_000), ...init });
    return { ok: response.ok, status: response.status, headers: response.headers, body: await response.json() };
  } catch {
    return { ok: false, status: '', body: { message: 'The clinic does not answer.' } };
  }
}
