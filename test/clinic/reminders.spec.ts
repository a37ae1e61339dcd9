import { describe } from '@jest/globals';
import { describeWith } from '../support/needs.js';
import { startPostgres } from '../support/servers.mjs';
import { describeReminders } from './reminders.js';

describe('reminders on the embedded store', () => {
  describeReminders(async () => ({}));
});

describeWith('postgres', 'reminders on PostgreSQL', () => {
  describeReminders(async () => ({ DATABASE_URL: (await startPostgres()).url }));
});
