import { flag, positiveDuration, text, wholeNumber } from '../../core/options/rules.js';
import { section, setting } from '../schema.js';

export const warmupSection = section(
  "Opens the database pools' connections before readiness passes. Off unless the section is written.",
  {
    enabled: setting(flag, 'False turns warmup off though the section is there.', { default: true }),
    connections: setting(
      wholeNumber(1),
      "Connections to open in each pool, never above its maximum. Unset: the pool's minimum, else 5.",
    ),
    query: setting(text, 'Runs on each connection.', { default: 'SELECT 1' }),
    timeout: setting(positiveDuration, 'How long one round may take.', { default: '10s' }),
    required: setting(flag, 'When false, readiness passes after the first round, whatever came of it.', {
      default: true,
    }),
  },
  { whenAbsent: { enabled: false } },
);
