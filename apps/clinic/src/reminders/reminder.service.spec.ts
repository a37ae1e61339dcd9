import { afterEach, beforeEach, describe, expect, it, jest } from '@jest/globals';
import { ConfigService } from '@nestjs/config';
import { Test, type TestingModule } from '@nestjs/testing';
import { CircuitOpenError, getHttpClientToken, HttpStatusError, ResilienceModule } from 'nestjs-resilience-starter';
import { JobScheduler } from 'nestjs-resilience-starter/jobs';
import { rehearse, setCircuitState, skipRetryWaits, TestJobScheduler } from 'nestjs-resilience-starter/testing';
import { Database } from '../database/database.js';
import { Locale } from '../locale/locale.js';
import { SmsClient } from '../sms/sms.client.js';
import { classifySmsError, InvalidRecipientException, SmsUnavailableException } from '../sms/sms.exceptions.js';
import { ReminderSender } from './reminder.sender.js';
import { ReminderService } from './reminder.service.js';
import { type Reminder, RemindersRepository } from './reminders.repository.js';

describe('ReminderService', () => {
  const fetch = jest.fn<() => Promise<Response>>();
  let reminder: Reminder;
  let moduleRef: TestingModule;
  let service: ReminderService;
  let jobs: TestJobScheduler;

  const repository = {
    find: async () => reminder,
    async beginTry() {
      const shouldGo = reminder.state !== 'sent' && !reminder.isCancelled;
      return shouldGo ? { patientName: 'Patient 1', patientPhone: '+15550100001', startsAt: new Date() } : undefined;
    },
    markSent: async () => void (reminder.state = 'sent'),
    markFailed: async (_id, _appointmentId, problem) => void (reminder.problem = problem),
    markWantedNow: async () => {},
    markQueued: async () => Object.assign(reminder, { state: 'queued' }).jobId,
  };
  const statusNow = async () => (await service.standingOf(reminder)).status;

  async function start({ takesKey = true } = {}) {
    reminder = { id: 'r1', jobId: 'r1', state: 'new', sendAt: null, problem: null } as Reminder;
    fetch.mockReset().mockResolvedValue(new Response());
    moduleRef = await Test.createTestingModule({
      imports: [ResilienceModule.forRoot({ classifiers: [classifySmsError] })],
      providers: [
        ReminderService,
        ReminderSender,
        SmsClient,
        { provide: RemindersRepository, useValue: repository },
        { provide: Database, useValue: { transaction: (work) => jobs.transaction(work) } },
        { provide: ConfigService, useValue: { getOrThrow: () => takesKey } },
        { provide: Locale, useValue: { formatTime: String } },
      ],
    })
      .overrideProvider(getHttpClientToken('sms'))
      .useValue({ fetch })
      .overrideProvider(JobScheduler)
      .useClass(TestJobScheduler)
      .compile();
    moduleRef.useLogger(false);
    await moduleRef.init();
    skipRetryWaits(moduleRef);
    service = moduleRef.get(ReminderService);
    jobs = moduleRef.get(JobScheduler);
  }

  describe('while someone waits', () => {
    beforeEach(() => start());
    afterEach(() => moduleRef.close());

    it('tries four times, then says that the provider is unavailable', async () => {
      fetch.mockRejectedValue(new HttpStatusError(503));
      await expect(service.sendNow('r1')).rejects.toThrow(SmsUnavailableException);
      expect(fetch).toHaveBeenCalledTimes(4);
    });

    it('does not retry a bad number', async () => {
      fetch.mockRejectedValue(new HttpStatusError(400));
      await expect(service.sendNow('r1')).rejects.toThrow(InvalidRecipientException);
      expect(fetch).toHaveBeenCalledTimes(1);
    });

    it('spares the provider while the circuit is open', async () => {
      setCircuitState(moduleRef, 'sms', 'open');
      await expect(service.sendNow('r1')).rejects.toThrow(CircuitOpenError);
      expect(fetch).not.toHaveBeenCalled();
    });
  });

  describe('whatever fails, with a provider that takes no key', () => {
    it('a request texts at most once, and succeeds only if it has', async () => {
      await rehearse(async () => {
        await start({ takesKey: false });
        const [{ status }] = await Promise.allSettled([service.sendNow('r1')]);
        await moduleRef.close();

        expect(status === 'fulfilled' ? [1] : [0, 1]).toContain(fetch.mock.calls.length);
      });
    });

    it('a request retries an injected 503 as it does a real one', async () => {
      const scenario = async () => {
        await start({ takesKey: false });
        await service.sendNow('r1').finally(() => moduleRef.close());
      };
      await rehearse(scenario, { only: 'an error at the 1st call of SmsClient.send' });
      expect(fetch).toHaveBeenCalledTimes(1);
    });

    it('a job texts at most once, and either has or waits for a person', async () => {
      await rehearse(async () => {
        await start({ takesKey: false });
        await service.enqueue(reminder);
        await jobs.runAll();
        const job = await jobs.get('r1');
        await moduleRef.close();

        expect(job?.uncertain ? [0, 1] : [1]).toContain(fetch.mock.calls.length);
      });
    });
  });

  describe('as a job', () => {
    beforeEach(() => start());
    afterEach(() => moduleRef.close());

    it('stores one job however often it is asked, and sends when that runs', async () => {
      await service.enqueue(reminder);
      await service.enqueue(reminder);
      expect(jobs.enqueued).toMatchObject([{ name: 'Send appointment reminder r1', args: ['r1'] }]);
      expect(await statusNow()).toBe('pending');

      await jobs.runAll();
      expect(await statusNow()).toBe('sent');
    });

    it('fails after eleven attempts, and is requeued by asking again', async () => {
      fetch.mockRejectedValue(new HttpStatusError(503));
      await service.enqueue(reminder);
      await jobs.runAll();
      expect(fetch).toHaveBeenCalledTimes(11);
      expect(await statusNow()).toBe('failed');

      await service.enqueue(reminder);
      expect(await statusNow()).toBe('pending');
    });

    it('spends no attempt behind an open circuit', async () => {
      setCircuitState(moduleRef, 'sms', 'open');
      await service.enqueue(reminder);
      expect(await jobs.runAll()).toMatchObject([{ state: 'delayed', attempts: 0 }]);

      setCircuitState(moduleRef, 'sms', 'closed');
      expect(await jobs.runAll()).toMatchObject([{ state: 'succeeded', attempts: 1 }]);
    });

    it('spends no attempt on a provider that asks it to slow down', async () => {
      fetch.mockRejectedValue(new HttpStatusError(429, { headers: { 'retry-after': '1' } }));
      await service.enqueue(reminder);
      expect(await jobs.runAll()).toMatchObject([{ state: 'delayed', attempts: 0 }]);
    });

    it('ends without a text when the appointment was cancelled meanwhile', async () => {
      await service.enqueue(reminder);
      reminder.isCancelled = true;
      expect(await jobs.runAll()).toMatchObject([{ state: 'succeeded' }]);
      expect(fetch).not.toHaveBeenCalled();
    });

    it('reads failed once its job is removed, and gets a new one by asking again', async () => {
      await service.enqueue(reminder);
      await jobs.cancel('r1');
      expect(await statusNow()).toBe('failed');

      await service.enqueue(reminder);
      expect(await jobs.runAll()).toMatchObject([{ state: 'succeeded' }]);
    });
  });
});
