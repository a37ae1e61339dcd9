import { formatTime } from './clinic-time.js';

const LABELS = {
  'not-asked': 'Not asked',
  scheduled: 'Scheduled',
  sending: 'Sending',
  waiting: 'Waiting',
  sent: 'Sent',
  'gave-up': 'Gave up',
  cancelled: 'Cancelled',
  'too-late': 'Too late',
};

const PROBLEMS = {
  'number-refused': 'The SMS provider cannot text this number. Press Change to correct it.',
  'provider-down': 'The SMS provider was down.',
  'rate-limited': 'The SMS provider asked us to slow down.',
  'circuit-open': 'Texts were paused, because too many had failed.',
  busy: 'Too many texts were going out at once.',
  'no-reply': 'The SMS provider’s reply never came.',
};

/** A badge, and the sentences that go under it. */
export function describeReminder({ cancelledAt, reminder: { progress, sendAt, problem, mayHaveArrived } }) {
  if (cancelledAt) {
    const wasTold = progress === 'sent' || mayHaveArrived;
    const explanation = wasTold
      ? 'The patient may have had a reminder already. Let them know.'
      : 'No text will go out.';
    return { label: LABELS.cancelled, kind: 'cancelled', explanation };
  }
  const next = {
    scheduled: `It goes out on ${formatTime(sendAt)}.`,
    waiting: problem ? 'It will be tried again.' : 'It is in the queue.',
    'gave-up': 'Nothing will try again by itself.',
    'too-late': 'The appointment began before it could be sent.',
  };
  return {
    label: mayHaveArrived ? 'May have arrived' : LABELS[progress],
    kind: mayHaveArrived ? 'uncertain' : progress,
    explanation: [PROBLEMS[problem], next[progress]].filter(Boolean).join(' '),
  };
}
