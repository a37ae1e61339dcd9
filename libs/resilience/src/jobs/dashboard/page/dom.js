/** @typedef {Node | string | false | undefined} Child */

/**
 * Makes an element. A string becomes a text node, so nothing that a job holds is ever read as markup.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {object} properties
 * @param {Child[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...present(children));
  return made;
}

/** @param {Child[]} children */
export function present(children) {
  return /** @type {(Node | string)[]} */ (children.filter(Boolean));
}

/** @param {string} selector */
export function find(selector) {
  return /** @type {HTMLElement} */ (document.querySelector(selector));
}

/** @param {string} title @param {Child[]} children */
export function section(title, ...children) {
  return element('section', {}, element('h2', {}, title), ...children);
}

/** A section that needs a person. @param {string} title @param {Child[]} children */
export function attention(title, ...children) {
  return Object.assign(section(title, ...children), { className: 'attention' });
}

/** @param {Child[]} children */
export function paragraph(...children) {
  return element('p', {}, ...children);
}

/** @param {Child[]} children */
export function quiet(...children) {
  return element('div', { className: 'quiet' }, ...children);
}

/** @param {Child[]} children */
export function row(...children) {
  return element('div', { className: 'row' }, ...children);
}

/** @param {string} state */
export function badge(state) {
  return element('span', { className: `badge ${state}` }, state);
}

/** @param {string} text @param {() => unknown} onclick */
export function button(text, onclick) {
  return element('button', { type: 'button', onclick }, text);
}

/** A link to another view of this page. @param {Record<string, string>} query @param {Child} text */
export function link(query, text) {
  return element('a', { href: `?${new URLSearchParams(query)}` }, text);
}

/** @param {[name: string, value: Child][]} pairs */
export function facts(pairs) {
  const known = pairs.filter(([, value]) => value);
  const items = known.map(([name, value]) => element('div', {}, element('dt', {}, name), element('dd', {}, value)));
  return element('dl', {}, ...items);
}

/** @param {string[]} columns @param {Child[][]} rows */
export function table(columns, rows) {
  /** @param {Child} content @param {number} index */
  function cell(content, index) {
    const made = element('td', {}, content);
    made.dataset.column = columns[index];
    return made;
  }
  const head = element('tr', {}, ...columns.map((name) => element('th', { scope: 'col' }, name)));
  const body = rows.map((cells) => element('tr', {}, ...cells.map(cell)));
  return element('table', {}, element('thead', {}, head), element('tbody', {}, ...body));
}

/** @param {number} count */
export function jobCount(count) {
  return `${count.toLocaleString('en')} ${count === 1 ? 'job' : 'jobs'}`;
}

/** In the reader's time zone, which it names. @param {string} iso */
export function exactTime(iso) {
  const text = new Date(iso).toLocaleString('sv', { timeZoneName: 'shortOffset' });
  return element('time', { dateTime: iso }, text);
}

/** Such as "5 minutes ago". @param {string} iso */
export function relativeTime(iso) {
  return element('time', { dateTime: iso, className: 'relative', title: exactTime(iso).innerText }, fromNow(iso));
}

export function updateRelativeTimes() {
  for (const time of document.querySelectorAll('time')) {
    if (time.className === 'relative') time.textContent = fromNow(time.dateTime);
  }
}

/** @type {[Intl.RelativeTimeFormatUnit, number][]} */
const UNITS = [
  ['day', 86_400],
  ['hour', 3600],
  ['minute', 60],
];

/** @param {string} iso */
function fromNow(iso) {
  const seconds = (Date.parse(iso) - Date.now()) / 1000;
  const [unit, size] = UNITS.find(([, length]) => Math.abs(seconds) >= 2 * length) ?? ['second', 1];
  return new Intl.RelativeTimeFormat('en').format(Math.round(seconds / size), unit);
}
