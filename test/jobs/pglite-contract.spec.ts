import { describeContract } from './contract.js';

describeContract('PGlite');
