import { flag, numberWhere, positiveDuration, type Rule, share } from '../../core/options/rules.js';
import { instances, section, setting } from '../schema.js';
import { textLike } from './rules.js';

const fraction = numberWhere('', (value) => value >= 0 && value <= 1);

const rate: Rule<number> = {
  expected: 'a share such as 25% or 0.25',
  read(value) {
    const percent = share.read(value);
    return percent ? Number.parseFloat(percent) / 100 : fraction.read(value);
  },
};

// With no zone, each machine would read it in its own.
const isoTime = textLike('a time with its zone, such as 2027-01-05T14:30:00Z', /^\d{4}-\d\d-\d\dT.+(Z|[+-]\d\d:\d\d)$/);

const time: Rule<string> = {
  expected: isoTime.expected,
  read(value) {
    const text = isoTime.read(value);
    return text && !Number.isNaN(Date.parse(text)) ? text : undefined;
  },
};

const faults = section(
  'The faults of the method or the policy with this name.',
  {
    errorRate: setting(rate, 'The share of attempts that get a 503, and do not run the method.'),
    lostReplyRate: setting(rate, 'The share that run the method, and then get a dropped connection.'),
    latencyRate: setting(rate, 'The share that first wait for `latency`.'),
    latency: setting(positiveDuration, 'How long they wait.'),
  },
  {
    check({ errorRate = 0, lostReplyRate = 0, latencyRate, latency }) {
      if ((latencyRate === undefined) !== (latency === undefined)) return 'needs latency and latency-rate together.';
      if (errorRate + lostReplyRate > 1) return 'has an error-rate and a lost-reply-rate of over 100% together.';
      return undefined;
    },
  },
);

export const chaosSection = section('Injects faults into guarded methods, inside all their policies.', {
  enabled: setting(flag, 'Turns the faults on. It follows a reload.', { default: false }),
  until: setting(time, 'When they end. With `NODE_ENV=production` it is required, and at most a day ahead.'),
  instances: instances('Faults, by the name of a method or of one of its policies.', faults),
});
