// Each view has its own URL, and a link loads it afresh. A view loads its data and then draws it.
import { messageOf } from './api.js';
import { find, present, updateRelativeTimes } from './dom.js';
import * as job from './job.js';
import * as jobs from './jobs.js';
import * as overview from './overview.js';
import * as schedules from './schedules.js';

const query = Object.fromEntries(new URLSearchParams(location.search));
const viewName = query.job === undefined ? (query.view ?? 'overview') : 'job';
const view = { job, jobs, schedules }[viewName] ?? overview;
const main = find('main');
let drawn = '';
let latestRefresh = 0;

async function refresh() {
  const thisRefresh = ++latestRefresh;
  try {
    const data = await view.load(query);
    // A question stays as it was asked: about the job that the person saw.
    if (thisRefresh !== latestRefresh || document.querySelector('dialog')) return;
    find('#stale').textContent = '';
    if (JSON.stringify(data) !== drawn) draw(data);
  } catch (error) {
    find('#stale').textContent = `${messageOf(error)}${drawn && ' What you see below may be out of date.'}`;
    if (!drawn) main.replaceChildren();
  }
}

/** Keeps the keyboard's place. @param {any} data */
function draw(data) {
  const focused = main.contains(document.activeElement) ? document.activeElement?.outerHTML : undefined;
  main.replaceChildren(...present(view.draw(data, query)));
  drawn = JSON.stringify(data);
  document.title = `${find('h1').textContent} · Jobs`;
  if (!focused) return;
  const controls = /** @type {NodeListOf<HTMLElement>} */ (main.querySelectorAll('a, button, select'));
  ([...controls].find((control) => control.outerHTML === focused) ?? main).focus({ preventScroll: true });
}

async function keepFresh() {
  if (!document.hidden) await refresh();
  if (view.REFRESH_MS || document.hidden) setTimeout(() => void keepFresh(), view.REFRESH_MS || 500);
}

document.querySelector(`nav [data-view='${CSS.escape(viewName)}']`)?.setAttribute('aria-current', 'page');
find('[name=text]').setAttribute('value', query.text ?? '');
addEventListener('refresh', () => void refresh());
setInterval(updateRelativeTimes, 1000);
void keepFresh();
