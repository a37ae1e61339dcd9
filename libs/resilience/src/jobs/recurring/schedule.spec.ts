import { describe, expect, it } from '@jest/globals';
import { afterClockJump, decide, firstProgress, isOutdated, MOST_TICKS_DUE } from './progress.js';
import { Schedule } from './schedule.js';

const job: any = { label: 'Ledger.settle', type: 'Ledger.settle' };
const scheduleOf = (options, config?) => new Schedule(job, options, () => config);
const at = Date.parse;
const iso = (ticks) => ticks.map((tick) => new Date(tick).toISOString().slice(0, 16));
const ticksOf = (options, from, to) => iso(scheduleOf(options).timetable.between(at(from), at(to)));
const [SECOND, HOUR, DAY] = [1000, 3_600_000, 86_400_000];

describe('a schedule', () => {
  const london = (cron) => ({ cron, timeZone: 'Europe/London' });

  it('is in UTC unless told otherwise', () => {
    expect(ticksOf({ cron: '0 2 * * *' }, '2027-07-01', '2027-07-02')).toEqual(['2027-07-01T02:00']);
  });

  it('runs a daily time once on the day that the clocks skip it', () => {
    const ticks = ticksOf(london('30 1 * * *'), '2027-03-27', '2027-03-30');
    expect(ticks).toEqual(['2027-03-27T01:30', '2027-03-28T01:00', '2027-03-29T00:30']);
  });

  it('runs a daily time once on the day that the clocks repeat it', () => {
    const ticks = ticksOf(london('30 1,13 * * *'), '2027-10-31', '2027-11-01');
    expect(ticks).toEqual(['2027-10-31T00:30', '2027-10-31T13:30']);
  });

  it.each(['2027-10-31T00:45Z', '2027-10-31T01:00Z', '2027-10-31T01:15Z'])(
    'does not repeat it when asked at %s',
    (time) => {
      expect(iso([scheduleOf(london('30 1 * * *')).timetable.after(at(time))])).toEqual(['2027-11-01T01:30']);
    },
  );

  it('runs an hourly one in each hour of that day', () => {
    expect(ticksOf(london('0 * * * *'), '2027-10-30T23:00Z', '2027-11-01T00:00Z')).toHaveLength(25);
  });

  it("takes the config's timing in place of the decorator's, in the decorator's zone", () => {
    const { timetable } = scheduleOf({ every: '1h', timeZone: 'Asia/Tokyo' }, { cron: '0 9 * * *' });
    expect(iso([timetable.after(at('2027-01-01T05:00Z'))])).toEqual(['2027-01-02T00:00']);
  });

  it.each([
    ['0 0/30 * * * *', '2027-01-01T01:00Z', ['2027-01-01T00:30', '2027-01-01T01:00']],
    ['0 0 1/12 * * ?', '2027-01-02', ['2027-01-01T01:00', '2027-01-01T13:00']],
    ['0 0 9 ? * MON', '2027-01-12', ['2027-01-04T09:00', '2027-01-11T09:00']],
    ['0 0 9 1-7 * +MON', '2027-02-20', ['2027-01-04T09:00', '2027-02-01T09:00']],
    ['@weekly', '2027-01-11', ['2027-01-03T00:00', '2027-01-10T00:00']],
  ])('reads %s as Spring would', (cron, to, ticks) => {
    expect(ticksOf({ cron }, '2027-01-01', to)).toEqual(ticks);
  });

  it.each([
    [{ cron: '0 0 9 1-7 * MON' }, 'both day fields'],
    [{ cron: ' 0 9 */2 * 1 ' }, 'write +1'],
    [{ cron: '0 0 9 * * */2' }, 'Name the days'],
    [{ cron: '0 0 9 * * 1/2' }, 'Name the days'],
    [{ cron: '61 * * * *' }, 'cannot use the cron expression "61 * * * *"'],
    [{ cron: '* * *' }, 'cannot use the cron expression'],
    [{ cron: '0 0 30 2 *' }, 'it never comes'],
    [{ cron: '2027-01-01T02:30:00' }, 'it has a colon'],
    [{ cron: '0 2 * * *', timeZone: 'Europe/Londn' }, 'an IANA time zone'],
    [{ cron: '0 2 * * *', every: '1h' }, 'give one of cron and every'],
    [{}, 'give one of cron and every'],
    [{ every: 5 }, 'every must be 100ms or more'],
    [{ every: '1h', missed: 'all' }, 'run-all'],
  ])('refuses %j', (options, message) => {
    expect(() => scheduleOf(options)).toThrow(message);
    expect(() => scheduleOf(options)).toThrow('@Recurring on Ledger.settle');
  });

  it('names the config when the mistake is there', () => {
    expect(() => scheduleOf({ every: '1h' }, { cron: 'nightly' })).toThrow('resilience.jobs.recurring.Ledger.settle: ');
  });
});

describe("a schedule's progress", () => {
  const START = at('2027-01-01T00:30Z');
  const hourly = (more = {}) => scheduleOf({ every: '1h', ...more });

  /** A replica that began the schedule at START went down at once, and another looks soon after its own start. */
  function afterDowntime(schedule, downtime, isLastUnfinished = false, stored = firstProgress(schedule, START)) {
    const replicaStartedAt = START + downtime;
    return decide(schedule, stored, { now: replicaStartedAt + 2 * SECOND, replicaStartedAt, isLastUnfinished })!;
  }

  it.each([
    ['run-once', ['2027-01-01T03:00']],
    ['skip', []],
    ['run-all', ['2027-01-01T01:00', '2027-01-01T02:00', '2027-01-01T03:00']],
  ])('after downtime with missed: %s has the ticks %j due', (missed, ticks) => {
    expect(iso(afterDowntime(hourly({ missed }), 3 * HOUR).progress.due)).toEqual(ticks);
  });

  it.each([{ every: 100 }, { cron: '* * * * * *' }])('keeps only the latest ticks of ten years of %j', (timing) => {
    const { due } = afterDowntime(scheduleOf({ ...timing, missed: 'run-all' }), 3650 * DAY).progress;
    expect([due.length, due.at(-1)]).toEqual([MOST_TICKS_DUE, START + 3650 * DAY + 2 * SECOND]);
  });

  it('leaves a tick from just before its start to the replicas that were running', () => {
    const [schedule, replicaStartedAt] = [hourly({ missed: 'skip' }), at('2027-01-01T01:00:00.010Z')];
    const look = { now: replicaStartedAt + 5, replicaStartedAt, isLastUnfinished: false };
    expect(decide(schedule, firstProgress(schedule, START), look)).toBeUndefined();
  });

  it('runs every tick of a short outage of the store, and counts those of a long one as missed', () => {
    const schedule = scheduleOf({ every: '10s', missed: 'skip' });
    const dueAfter = (outage) =>
      decide(schedule, firstProgress(schedule, START), {
        now: START + outage,
        replicaStartedAt: START,
        isLastUnfinished: false,
      })!.progress.due;
    expect([dueAfter(30 * SECOND).length, dueAfter(HOUR).length]).toEqual([3, 6]);
  });

  it('skips a tick behind an unfinished job, unless run-all is catching up', () => {
    expect(afterDowntime(hourly(), 3 * HOUR, true)).toMatchObject({
      progress: { due: [] },
      overlapping: [START + 2.5 * HOUR],
    });
    expect(afterDowntime(hourly({ missed: 'run-all' }), 3 * HOUR, true).progress.due).toHaveLength(3);
  });

  it('makes up the tick that the old timing missed, and none of the new timing, when a deploy changes it', () => {
    const stored = firstProgress(scheduleOf({ cron: '0 3 * * *' }), START);
    const { progress } = afterDowntime(scheduleOf({ cron: '0 2 * * *' }), 3 * HOUR, false, stored);
    expect([iso(progress.due), progress.timing.cron]).toEqual([['2027-01-01T03:00'], '0 2 * * *']);
  });

  it('runs nothing as it is turned off, nor for the time that it was off', () => {
    const off = scheduleOf({ every: '1h' }, { enabled: false });
    const turnedOff = afterDowntime(off, 3 * HOUR, false, firstProgress(hourly(), START)).progress;
    expect([turnedOff.due, afterDowntime(hourly(), DAY, false, turnedOff).progress.due]).toEqual([[], []]);
  });

  it("goes back to an older replica's timing only when the newer one has been gone for 15 s", () => {
    const stored = firstProgress(scheduleOf({ every: '2h' }), START);
    const outdatedAfter = (silence) =>
      isOutdated(hourly(), stored, { now: START + silence, replicaStartedAt: START - DAY });
    expect([outdatedAfter(14 * SECOND), outdatedAfter(15 * SECOND)]).toEqual([true, false]);
  });

  it('waits out a small step back of the clock, and goes on from now after a large one', () => {
    const stored = { ...firstProgress(hourly(), START), due: [START] };
    expect(afterClockJump(stored, START - 30 * SECOND)).toBeUndefined();
    expect(afterClockJump(stored, START - DAY)).toMatchObject({ decidedUntil: START - DAY, due: [] });
  });

  it('runs no past tick again when a clock that was set back returns', () => {
    const schedule = hourly({ missed: 'run-all' });
    const setBack = afterClockJump(firstProgress(schedule, START), START - DAY)!;
    const now = START + HOUR;
    const look = { now, replicaStartedAt: START - DAY, isLastUnfinished: false };
    expect(iso(decide(schedule, afterClockJump(setBack, now)!, look)!.progress.due)).toEqual(['2027-01-01T01:00']);
  });

  it("tells its own jobs' ids from others", () => {
    const schedule = hourly();
    const ids = [schedule.jobIdOf(START), 'Ledger.settle@2027', 'Other.settles@2027-01-01T00:30:00.000Z', 'x'];
    expect(ids.map((id) => schedule.tickOf(id))).toEqual([START, undefined, undefined, undefined]);
  });
});
