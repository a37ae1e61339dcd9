/** @import { Json, LaneView, Overview } from '../views.js' */
import { get, post } from './api.js';
import { actionButton } from './dialog.js';
import { attention, badge, element, facts, jobCount, link, paragraph, relativeTime, row, section } from './dom.js';

export const REFRESH_MS = 5000;

export function load() {
  return get('overview');
}

/** @param {Json<Overview>} overview */
export function draw({ service, lanes, abandoned }) {
  const uncertain = lanes.reduce((sum, lane) => sum + lane.uncertain, 0);
  const unclaimable = [...lanes.flatMap(unclaimableIn), ...abandoned.map(abandonedQueue)];
  return [
    element('h1', {}, service),
    uncertain > 0 &&
      attention(
        `${jobCount(uncertain)} may have had an effect`,
        paragraph('An uncertain job never runs again by itself. Someone must find out what happened, and say so.'),
        link({ view: 'jobs', state: 'uncertain' }, 'Settle the uncertain jobs'),
      ),
    unclaimable.length > 0 && attention('No running worker can take these jobs', ...unclaimable),
    ...lanes.map(laneSection),
  ];
}

/** @param {Json<LaneView>} view */
function unclaimableIn({ lane, unclaimable }) {
  return unclaimable.map(({ type, count }) =>
    paragraph(
      link({ view: 'jobs', lane, type }, `${jobCount(count)} of the type ${type}`),
      `. If its class or method was renamed, give the new one @Job({ type: '${type}' }).`,
    ),
  );
}

/** @param {Overview['abandoned'][number]} abandoned */
function abandonedQueue({ queue, count }) {
  return paragraph(
    `${jobCount(count)} in the queue ${queue}, which shares this store. `,
    `If that was this service's name, run one instance with resilience.jobs.queue set to it until they are done.`,
  );
}

/** @param {Json<LaneView>} view */
function laneSection(view) {
  const { lane, counts, uncertain, oldestDueAt, pause, limits } = view;

  /** @param {string} state @param {number} value */
  function count(state, value) {
    const anchor = link({ view: 'jobs', lane, state }, value.toLocaleString('en'));
    return Object.assign(anchor, { className: 'count', ariaLabel: `${value} ${state} in ${lane}` });
  }

  return section(
    `Lane ${lane}`,
    facts([
      ['failed', count('failed', counts.failed)],
      ['of which uncertain', count('uncertain', uncertain)],
      ['running', count('running', counts.running)],
      ['waiting', count('waiting', counts.waiting)],
      ['delayed', count('delayed', counts.delayed)],
      ['succeeded', count('succeeded', counts.succeeded)],
      ['oldest due job', oldestDueAt ? relativeTime(oldestDueAt) : 'none'],
    ]),
    pause && paragraph(badge('paused'), pause.by && ` by ${pause.by} `, pause.at && relativeTime(pause.at)),
    limits.length > 0 && paragraph(`A limit is stored for all instances together: ${limits.join(', and ')}.`),
    row(...laneActions(view)),
  );
}

/** @param {Json<LaneView>} view */
function laneActions({ lane, pause, limits }) {
  /** @param {string} action @param {string} report */
  const act = (action, report) => () => post(`lanes/${encodeURIComponent(lane)}/${action}`).then(() => report);
  const pausing = 'No instance starts a job of this lane until it is resumed. Running jobs go on, and new ones wait.';
  const clearing = 'The lane then runs at the concurrency that the configuration gives it.';
  return [
    pause
      ? actionButton(`Resume ${lane}`, 'Its waiting jobs start at once.', act('resume', `Resumed ${lane}.`))
      : actionButton(`Pause ${lane}`, pausing, act('pause', `Paused ${lane}.`)),
    limits.length > 0 &&
      actionButton('Clear the limit', clearing, act('clear-limits', `Cleared the limit of ${lane}.`)),
  ];
}
