import { describe } from '@jest/globals';
import { MemoryJobStore } from '../../libs/resilience/src/testing/memory-job-store.js';
import { describeStore } from './contract-store.js';

describe("TestJobScheduler's store", () => {
  describeStore(async () => new MemoryJobStore(10_000));
});
