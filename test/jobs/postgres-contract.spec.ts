import { describeContract } from './contract.js';

describeContract('PostgreSQL');
