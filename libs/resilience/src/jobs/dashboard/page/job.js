/** @import { JobView, Json } from '../views.js' */
import { get, jobPath, messageOf, post } from './api.js';
import { actionButton } from './dialog.js';
import { attention, badge, element, exactTime, facts, link, paragraph, quiet, relativeTime } from './dom.js';
import { row, section } from './dom.js';
import { stateOf } from './jobs.js';

export const REFRESH_MS = 2000;

const ACTIONS = {
  'run-now': ['Run now', 'It stops waiting for its time, and runs as soon as a worker is free.', 'It is due now.'],
  requeue: ['Requeue', 'It runs again, with all its retries. Steps that are stored are not repeated.', 'Requeued.'],
  abort: ['Abort', "Its signal is aborted. It ends when its method does, and isn't retried.", 'Asked it to stop.'],
  cancel: ['Cancel job', 'It is removed and never runs, and its id is free. This cannot be undone.', 'Cancelled.'],
};

/** @param {Record<string, string>} query */
export async function load({ job = '' }) {
  try {
    return await get(jobPath(job));
  } catch (error) {
    // Not any 404: a proxy's says nothing of the job.
    if (messageOf(error).startsWith('No job has the id')) return null;
    throw error;
  }
}

/** @param {Json<JobView> | null} job @param {Record<string, string>} query */
export function draw(job, query) {
  if (!job) {
    const why = 'It was never enqueued, or it was cancelled, or it succeeded and has since been cleaned up.';
    return [element('h1', {}, `No job has the id ${query.job}`), paragraph(why)];
  }
  return [
    element('h1', {}, job.name, ' ', badge(stateOf(job))),
    job.uncertain && question(job),
    element('section', { ariaLabel: 'Summary' }, ...summary(job)),
    section('Arguments', json(job.args)),
    'result' in job && section('Result', json(job.result)),
    section('Timeline', element('ol', { className: 'timeline' }, ...job.timeline.map(timelineItem))),
    job.stack && section('Last stack trace', element('pre', {}, job.stack)),
  ];
}

/** @param {Json<JobView>} job */
function summary(job) {
  const { id, type, lane, attempts, waitsFor, dueAt } = job;
  return [
    facts([
      ['id', id],
      ['type', link({ view: 'jobs', type }, type)],
      ['lane', link({ view: 'jobs', lane }, lane)],
      ['attempts', String(attempts)],
      ['enqueued', relativeTime(job.enqueuedAt)],
    ]),
    job.state === 'running' && paragraph(`Attempt ${attempts + 1} is running.`),
    waitsFor && paragraph(`It waits for ${waitsFor}.`),
    dueAt && paragraph('Due ', relativeTime(dueAt), ', at ', exactTime(dueAt), '.'),
    !job.uncertain && job.error && element('p', { className: 'bad' }, job.error),
    !job.uncertain && row(...job.actions.map((action) => plainAction(job, action))),
  ];
}

/** @param {Json<JobView>} job @param {JobView['actions'][number]} action */
function plainAction(job, action) {
  if (action === 'resolve') return endAsSucceeded(job);
  const [label = '', explanation = '', report = ''] = ACTIONS[action];
  return actionButton(label, explanation, () => act(job, action, report));
}

/** @param {Json<JobView>} job */
function question(job) {
  const { unsettled = [] } = job;
  const denial = 'Say this only if the other side has no record of it: the job runs again, and does it.';
  return attention(
    'Did it happen?',
    element('ul', {}, ...unsettled.map((effect) => element('li', {}, doubtAbout(effect)))),
    quiet(job.error),
    paragraph("Look it up in the other side's records, and then answer."),
    row(
      ...unsettled.map(({ step }) => step && stepHappened(job, step)),
      job.actions.includes('requeue') &&
        actionButton('No, it did not happen', denial, () => act(job, 'requeue', 'Requeued.')),
      endAsSucceeded(job),
    ),
  );
}

/** @param {NonNullable<JobView['unsettled']>[number]} effect */
function doubtAbout({ name, step, state }) {
  const isTheStep = name === `the step ${JSON.stringify(step)}`;
  const what = isTheStep ? `The step “${step}”` : `${name}${step ? `, in the step “${step}”,` : ''}`;
  if (step && state === 'uncertain') return `${what} may have happened.`;
  if (step) return `${what} did happen, but its result was not stored.`;

  const byHand = 'do the rest by hand and end the job as succeeded: it is in no step, so the job cannot go on past it.';
  return state === 'uncertain' ? `${what} may have happened. If it did, ${byHand}` : `${what} did happen, so ${byHand}`;
}

/** @param {Json<JobView>} job @param {string} step */
function stepHappened(job, step) {
  const { field, read } = resultField("The step's result, as JSON");
  const explanation =
    'The step is stored as done, and the job goes on once nothing is in doubt. ' +
    'If the job uses what the step returns, give that here: it cannot be changed afterwards.';
  const resolve = async () => act(job, 'resolve', `Stored that ${step} happened.`, { step, result: read() });
  return actionButton(`Yes, “${step}” happened`, explanation, resolve, field);
}

/** @param {Json<JobView>} job */
function endAsSucceeded(job) {
  const { field, read } = resultField("The job's result, as JSON, if anything reads it");
  const explanation = 'Nothing more of it runs, so do by hand whatever is left. Its id stays taken.';
  const resolve = async () => act(job, 'resolve', 'Ended it as succeeded.', { result: read() });
  return actionButton('End as succeeded', explanation, resolve, field);
}

/** @param {string} label */
function resultField(label) {
  const input = element('textarea', { rows: 3, spellcheck: false });
  function read() {
    try {
      return input.value.trim() === '' ? undefined : JSON.parse(input.value, refuseRounding);
    } catch (cause) {
      const why = cause instanceof RangeError ? cause.message : 'The result is not JSON.';
      throw new Error(`${why} Text needs its quotes, as in "ch_123".`, { cause });
    }
  }
  return { field: element('label', {}, label, input), read };
}

/** A provider's long reference would be stored as another. @param {string} _key @param {unknown} value */
function refuseRounding(_key, value) {
  const isRounded = typeof value === 'number' && Math.abs(value) > Number.MAX_SAFE_INTEGER;
  if (isRounded) throw new RangeError('A number that long would be rounded.');
  return value;
}

/**
 * With `run`, the store refuses an answer about a run that is no longer the last.
 * @param {Json<JobView>} job @param {string} action @param {string} report @param {object} [body]
 */
async function act({ id, run }, action, report, body) {
  await post(jobPath(id, action), { ...body, run });
  return report;
}

/** @param {Json<JobView>['timeline'][number]} entry */
function timelineItem({ at, text, detail }) {
  return element('li', {}, quiet(exactTime(at)), text, detail && element('pre', {}, detail));
}

/** @param {unknown} value */
function json(value) {
  return element('pre', {}, JSON.stringify(value, null, 2));
}
