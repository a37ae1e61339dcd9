import { describeContract } from './contract.js';

describeContract('Redis');
