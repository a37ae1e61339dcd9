import Sequencer from '@jest/test-sequencer';

const WITH_LONG_WAITS = /\/test\/(clinic|deploy|faults|jobs|warmup)\//;

/** Starts the files that wait on real leases and outages first, so that the short ones fill the end of the run. */
export default class LongestFirst extends Sequencer {
  sort(tests) {
    const inJestsOrder = super.sort(tests);
    const waitsLong = ({ path }) => WITH_LONG_WAITS.test(path);
    return [...inJestsOrder.filter(waitsLong), ...inJestsOrder.filter((test) => !waitsLong(test))];
  }
}
