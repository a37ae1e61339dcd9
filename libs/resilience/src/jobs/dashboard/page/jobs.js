/** @import { JobSummary } from '../../api/job-scheduler.js' */
/** @import { Choices, FailureGroups, Json } from '../views.js' */
import { get, jobPath } from './api.js';
import { bulkButtons } from './bulk.js';
import { badge, element, find, link, paragraph, quiet, relativeTime, row, section, table } from './dom.js';

/** A search may read every job, so it runs only when asked. */
export const REFRESH_MS = 0;

const STATES = ['uncertain', 'failed', 'running', 'waiting', 'delayed', 'succeeded'];

/** @param {Record<string, string>} query */
export async function load(query) {
  const filter = filterIn(query);
  const [page, choices, failures] = await Promise.all([
    get('jobs', { ...filter, cursor: query.cursor ?? '' }),
    get('choices'),
    query.state === 'failed' && !query.error && !query.cursor && get('failures', filter),
    query.text && showExactMatch(query.text),
  ]);
  return { ...page, choices, failures };
}

/**
 * @param {{ jobs: Json<JobSummary>[], cursor?: string, choices: Choices, failures: FailureGroups | false }} data
 * @param {Record<string, string>} query
 */
export function draw({ jobs, cursor, choices, failures }, query) {
  const { cursor: _, ...firstPage } = query;
  const { error, ...anyError } = firstPage;
  return [
    element('h1', {}, query.text ? `Jobs with “${query.text}”` : 'Jobs'),
    filters(firstPage, choices),
    error && paragraph(`Only those that failed with “${error}”. `, link(anyError, 'Show any error')),
    failures && failures.groups.length > 0 && failureGroups(failures, firstPage),
    section(
      'Newest first',
      jobs.length > 0 && row(...bulkButtons(filterIn(query))),
      jobs.length > 0 ? table(['Job', 'State', 'Type', 'Enqueued'], jobs.map(jobRow)) : paragraph('No job matches.'),
      row(query.cursor && link(firstPage, 'Newest jobs'), cursor && link({ ...query, cursor }, 'Older jobs')),
    ),
  ];
}

/** @param {Json<JobSummary>} job */
export function stateOf({ state, uncertain, aborted }) {
  if (uncertain) return 'uncertain';
  return aborted ? 'aborted' : state;
}

/** The page offers "uncertain" as a state. @param {Record<string, string>} query */
function filterIn({ state = '', type = '', lane = '', text = '', error = '', uncertain = '' }) {
  const filter = { state, type, lane, text: text.trim(), error, uncertain };
  return state === 'uncertain' ? { ...filter, state: 'failed', uncertain: 'true' } : filter;
}

/** An id is found at once, while the search for it as text may take seconds. @param {string} text */
async function showExactMatch(text) {
  const job = await get(jobPath(text.trim())).catch(() => undefined);
  document.querySelector('#exact')?.remove();
  if (!job?.id) return;
  const found = link({ job: job.id }, `Open the job with the id ${job.id}`);
  find('main').before(element('p', { id: 'exact', className: 'notice' }, found, ' ', badge(stateOf(job))));
}

/** @param {Record<string, string>} query @param {Choices} choices */
function filters({ state, type, lane, ...kept }, { types, lanes }) {
  return element(
    'form',
    { className: 'row' },
    ...Object.entries(kept).map(([name, value]) => element('input', { type: 'hidden', name, value })),
    select('State', STATES, state),
    select('Type', types, type),
    select('Lane', lanes, lane),
    element('button', {}, 'Filter'),
  );
}

/** @param {string} label @param {string[]} values @param {string} [chosen] */
function select(label, values, chosen = '') {
  const all = [...new Set(['', ...values, chosen])];
  const options = all.map((value) => element('option', { value, selected: value === chosen }, value || 'any'));
  return element('label', {}, label, element('select', { name: label.toLowerCase(), ariaLabel: label }, ...options));
}

/** @param {FailureGroups} failures @param {Record<string, string>} query */
function failureGroups({ groups, sampled }, query) {
  const rows = groups.map(({ type, error, count }) => [
    link({ ...query, type, error }, error),
    type,
    count.toLocaleString('en'),
  ]);
  return section(
    'By type and error',
    table(['Error', 'Type', 'Jobs'], rows),
    sampled !== undefined && quiet(`Among the newest ${sampled.toLocaleString('en')}.`),
  );
}

/** @param {Json<JobSummary>} job */
function jobRow(job) {
  const { id, name, type, error, enqueuedAt } = job;
  const detail = [name !== type && name, error].filter(Boolean).join(' · ');
  const what = element(
    'div',
    {},
    link({ job: id }, id),
    quiet(detail.length > 200 ? `${detail.slice(0, 200)}…` : detail),
  );
  return [what, badge(stateOf(job)), type, relativeTime(enqueuedAt)];
}
