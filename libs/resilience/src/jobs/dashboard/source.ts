import type { StoreConnection } from '../bullmq/store-connection.js';
import type { JobCatalog } from '../job-catalog.js';
import type { JobsSettings } from '../jobs-settings.js';
import type { ScheduleReport } from '../recurring/schedule-report.js';

/** What the dashboard shows. */
export interface DashboardSource {
  readonly store: StoreConnection;
  readonly settings: JobsSettings;
  readonly catalog: Pick<JobCatalog, 'handlerOf'>;
  readonly schedules: () => Promise<ScheduleReport[]>;
}
