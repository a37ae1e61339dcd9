/** @import { BulkResult, Selection } from '../views.js' */
import { get, post } from './api.js';
import { Dialog } from './dialog.js';
import { button, element, jobCount, paragraph } from './dom.js';

const BATCH = 50;

const REQUEUE = {
  path: 'requeue',
  verb: 'Requeue',
  past: 'Requeued',
  states: ['failed'],
  effect: 'Each gets all its retries again.',
  leaves: 'uncertain or aborted',
};

const CANCEL = {
  path: 'cancel',
  verb: 'Cancel',
  past: 'Cancelled',
  states: ['waiting', 'delayed', 'failed'],
  effect: 'They are removed and never run. This cannot be undone.',
  leaves: 'uncertain',
};

/** Only with a state chosen, so that nobody acts on more than they meant to. @param {Record<string, string>} filter */
export function bulkButtons(filter) {
  if (filter.uncertain === 'true') return [];
  const offered = [REQUEUE, CANCEL].filter(({ states }) => states.includes(filter.state ?? ''));
  return offered.map((action) => button(`${action.verb} all that match`, () => ask(action, filter)));
}

/** @param {typeof REQUEUE} action @param {Record<string, string>} filter */
function ask(action, filter) {
  const dialog = new Dialog(`${action.verb} all that match`);
  return dialog.attempt(async () => {
    const { jobs, left } = await select(dialog, action, filter);
    dialog.show(
      paragraph(jobs.length > 0 ? `${action.verb} ${jobCount(jobs.length)}? ${action.effect}` : 'There is none.'),
      left > 0 && paragraph(`This leaves ${jobCount(left)}, ${action.leaves}, for you to look at one by one.`),
    );
    if (jobs.length > 0) dialog.offer(`${action.verb} ${jobCount(jobs.length)}`, () => carryOut(dialog, action, jobs));
  });
}

/**
 * The action is for the jobs that were counted, and for no job that comes to match later.
 * @param {Dialog} dialog @param {typeof REQUEUE} action @param {Record<string, string>} filter
 */
async function select(dialog, action, filter) {
  /** @type {string[]} */
  const jobs = [];
  let left = 0;
  let cursor = '';
  do {
    dialog.show(paragraph(`Counting… ${jobCount(jobs.length)} so far.`));
    /** @type {Selection} */
    const page = await get(`bulk/${action.path}`, { ...filter, cursor });
    jobs.push(...page.ids);
    left += page.left;
    cursor = page.cursor ?? '';
  } while (cursor && dialog.isOpen);
  return { jobs, left };
}

/** Closing the dialog stops it. @param {Dialog} dialog @param {typeof REQUEUE} action @param {string[]} jobs */
async function carryOut(dialog, action, jobs) {
  const progress = element('progress', { max: jobs.length, value: 0, ariaLabel: 'Progress' });
  const tally = paragraph();
  dialog.show(progress, tally);
  dialog.confirmButton.hidden = true;
  dialog.closeButton.focus();

  let done = 0;
  /** @type {string[]} */
  const refusals = [];
  const report = () => `${action.past} ${done.toLocaleString('en')} of ${jobCount(jobs.length)}.`;
  for (let from = 0; from < jobs.length && dialog.isOpen; from += BATCH) {
    tally.textContent = report();
    /** @type {BulkResult} */
    const result = await post(`bulk/${action.path}`, { ids: jobs.slice(from, from + BATCH) });
    done += result.done;
    refusals.push(...result.refusals);
    progress.value = from + BATCH;
  }
  tally.textContent = report();
  if (refusals.length > 0) throw new Error(`Refused for ${jobCount(refusals.length)}. The first: ${refusals[0]}`);
  return report();
}
