/** @import { Json, ScheduleView } from '../views.js' */
import { get } from './api.js';
import { badge, element, exactTime, link, paragraph, quiet, relativeTime, table } from './dom.js';
import { stateOf } from './jobs.js';

export const REFRESH_MS = 5000;

const COLUMNS = ['Schedule', 'When', 'Last run', 'Last success', 'Next run'];

export function load() {
  return get('schedules');
}

/** @param {{ schedules: Json<ScheduleView>[] }} data */
export function draw({ schedules }) {
  const content =
    schedules.length > 0 ? table(COLUMNS, schedules.map(scheduleRow)) : paragraph('There is no @Recurring.');
  return [element('h1', {}, 'Schedules'), element('section', {}, content)];
}

/** @param {Json<ScheduleView>} schedule */
function scheduleRow({ id, type, timing, lastRun, lastSuccessAt, nextAt }) {
  const outcome = lastRun && link({ job: lastRun.id }, badge(stateOf(lastRun)));
  return [
    link({ view: 'jobs', type }, id),
    timing,
    lastRun ? element('span', {}, outcome, ' ', relativeTime(lastRun.enqueuedAt), quiet(lastRun.error)) : 'none stored',
    lastSuccessAt ? relativeTime(lastSuccessAt) : 'never',
    nextAt ? element('span', {}, relativeTime(nextAt), quiet(exactTime(nextAt))) : 'never',
  ];
}
