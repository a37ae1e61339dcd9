import { formatDuration } from '../../core/time/duration.js';
import type { AppScheduler } from '../app.scheduler.js';
import { JobActionRefusedError, type ListOptions } from '../api/job-scheduler.js';
import { cancel, requeueIfCertain } from '../job-actions.js';
import { errorKind } from '../job-search.js';
import type { ScheduleReport } from '../recurring/schedule-report.js';
import { viewOfJob } from './job-view.js';
import { LaneControls } from './lane-controls.js';
import type { BulkResult, Choices, FailureGroups, JobView, Overview, ScheduleView, Selection } from './views.js';

const LARGEST_PAGE = 1000;
const MOST_GROUPS = 20;
const MOST_IN_BULK = 100;

/** An answer other than 200. */
export class Refusal extends Error {
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message);
  }
}

export interface ApiRequest {
  /** What stands for `*` in the route, or the query's `id` in its place. */
  readonly name: string;
  readonly query: URLSearchParams;
  readonly body: Record<string, unknown>;
  readonly by: string;
}

type Route = (request: ApiRequest) => Promise<object>;

export class DashboardApi {
  readonly routes = new Map<string, Route>([
    ['GET overview', () => this.overview()],
    ['GET choices', () => this.choices()],
    ['GET schedules', () => this.schedules()],
    ['GET failures', ({ query }) => this.failures(query)],
    ['GET jobs', ({ query }) => this.jobs.list(filterIn(query))],
    ['GET jobs/*', ({ name }) => this.job(name)],
    ['POST jobs/*/requeue', ({ name, body, by }) => this.act(name, this.jobs.requeue(name, { ...body, by }))],
    ['POST jobs/*/resolve', ({ name, body, by }) => this.act(name, this.jobs.resolve(name, { ...body, by }))],
    ['POST jobs/*/cancel', ({ name, body, by }) => this.act(name, this.jobs.cancel(name, { ...body, by }))],
    ['POST jobs/*/abort', ({ name, body, by }) => this.act(name, this.jobs.abort(name, { ...body, by }))],
    ['POST jobs/*/run-now', ({ name, body, by }) => this.act(name, this.jobs.runNow(name, { ...body, by }))],
    ['GET bulk/*', (request) => this.select(request)],
    ['POST bulk/*', (request) => this.actOnMany(request)],
    ['POST lanes/*/pause', (request) => this.actOnLane('pause', request)],
    ['POST lanes/*/resume', (request) => this.actOnLane('resume', request)],
    ['POST lanes/*/clear-limits', (request) => this.actOnLane('clearLimits', request)],
  ]);
  private readonly lanes: LaneControls;

  constructor(private readonly jobs: AppScheduler) {
    this.lanes = new LaneControls(jobs.connection);
  }

  private async overview(): Promise<Overview> {
    const { lanes, abandoned } = await this.jobs.backlog.read();
    const views = lanes.map(async ({ lane, counts, uncertain, unclaimable, earliestDueAt }) => {
      const oldestDueAt = earliestDueAt <= Date.now() ? new Date(earliestDueAt) : undefined;
      return { lane, counts, uncertain, unclaimable, oldestDueAt, ...(await this.lanes.read(lane)) };
    });
    return { service: this.jobs.settings.queue, lanes: await Promise.all(views), abandoned };
  }

  private async choices(): Promise<Choices> {
    return { types: this.jobs.catalog.types.sort(), lanes: await this.lanes.all() };
  }

  private async schedules(): Promise<{ schedules: ScheduleView[] }> {
    const reports = await this.jobs.cron.report();
    return { schedules: await Promise.all(reports.map((report) => this.schedule(report))) };
  }

  private async schedule({ schedule, timing, lastTick, lastSuccess, nextTick }: ScheduleReport): Promise<ScheduleView> {
    const lastJob = lastTick === undefined ? undefined : await this.jobs.store.read(schedule.jobIdOf(lastTick));
    return {
      id: schedule.id,
      type: schedule.job.type,
      timing: timing.cron ? `${timing.cron} (${timing.timeZone})` : `every ${formatDuration(timing.every!)}`,
      lastRun: lastJob && viewOfJob(lastJob),
      lastSuccessAt: lastSuccess && new Date(lastSuccess.at),
      nextAt: new Date(nextTick),
    };
  }

  private async failures(query: URLSearchParams): Promise<FailureGroups> {
    const { jobs, cursor } = await this.jobs.list({ ...filterIn(query), state: 'failed', limit: LARGEST_PAGE });
    const groups = new Map<string, FailureGroups['groups'][number]>();
    for (const job of jobs) {
      const group = { type: job.type, error: errorKind(job.error ?? '') };
      const key = JSON.stringify(group);
      groups.set(key, { ...group, count: (groups.get(key)?.count ?? 0) + 1 });
    }
    const largest = [...groups.values()].sort((one, other) => other.count - one.count).slice(0, MOST_GROUPS);
    return { groups: largest, sampled: cursor ? jobs.length : undefined };
  }

  private async job(id: string): Promise<JobView> {
    const job = await this.jobs.readJob(id);
    if (!job) throw noSuchJob(id);
    if (job.state !== 'waiting' && job.state !== 'delayed') return viewOfJob(job);

    const { pause } = await this.lanes.read(job.lane);
    const claimable = await this.jobs.backlog.claimableTypes();
    return viewOfJob(job, { isPaused: pause !== undefined, isUnclaimable: !claimable.has(job.type) });
  }

  private async act(id: string, action: Promise<boolean>): Promise<object> {
    if (await action) return { done: true };
    throw await this.whyNotDone(id);
  }

  private async whyNotDone(id: string): Promise<Refusal> {
    const job = await this.jobs.get(id);
    if (!job) return noSuchJob(id);
    const state = job.uncertain ? 'uncertain' : job.state;
    return new Refusal(409, `Nothing was changed: the job ${JSON.stringify(id)} is ${state} now.`);
  }

  private async select({ name, query }: ApiRequest): Promise<Selection> {
    const takesAborted = bulkRule(name) === cancel;
    const { jobs, cursor } = await this.jobs.list({ ...filterIn(query), limit: LARGEST_PAGE });
    const ids = jobs.filter((job) => !job.uncertain && (takesAborted || !job.aborted)).map(({ id }) => id);
    return { ids, left: jobs.length - ids.length, cursor };
  }

  /** The rule looks at each job again, so one that has become uncertain since the count is left. */
  private async actOnMany({ name, body: { ids }, by }: ApiRequest): Promise<BulkResult> {
    const rule = bulkRule(name);
    const isValid = Array.isArray(ids) && ids.length <= MOST_IN_BULK && ids.every((id) => typeof id === 'string');
    if (!isValid) throw new Refusal(400, `ids must be a list of up to ${MOST_IN_BULK} texts.`);

    const refusals: string[] = [];
    const actions = ids.map(async (id: string) => {
      try {
        await this.act(id, this.jobs.act(name, id, rule, { by }));
      } catch (error) {
        if (!(error instanceof Refusal || error instanceof JobActionRefusedError)) throw error;
        refusals.push(error.message);
      }
    });
    await Promise.all(actions);
    return { done: ids.length - refusals.length, refusals };
  }

  private async actOnLane(action: 'pause' | 'resume' | 'clearLimits', { name, by }: ApiRequest): Promise<object> {
    const lanes = await this.lanes.all();
    if (!lanes.includes(name)) throw new Refusal(404, `There is no such lane. The lanes are: ${lanes.join(', ')}.`);
    await this.lanes[action](name, by);
    return { done: true };
  }
}

function bulkRule(action: string): typeof cancel {
  if (action === 'requeue') return requeueIfCertain;
  if (action === 'cancel') return cancel;
  throw new Refusal(404, 'The bulk actions are requeue and cancel.');
}

function noSuchJob(id: string): Refusal {
  return new Refusal(404, `No job has the id ${JSON.stringify(id)}.`);
}

/** A form sends its empty fields too. The scheduler checks the values. */
function filterIn(query: URLSearchParams): ListOptions {
  return Object.fromEntries([...query].filter(([, value]) => value !== ''));
}
