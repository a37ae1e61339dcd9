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
  'number-refused': 'The SMS provider cannot text this number.',
  'provider-down': 'The SMS provider was down.',
  'rate-limited': 'The SMS provider asked us to slow down.',
  'circuit-open': 'Texts were paused, because too many had failed.',
  busy: 'Too many texts were going out at once.',
  'no-reply': 'The SMS provider’s reply never came.',
};

const REASONS = {
  ...PROBLEMS,
  'no-reply': `${PROBLEMS['no-reply']} The text may not have arrived.`,
  'out-of-order': 'A text with the old time may have arrived after the new one.',
  overdue: 'The text is overdue.',
  'not-asked': 'It is today, and nobody has asked for a text.',
};

const sentences = (...parts) => parts.filter(Boolean).join(' ');

export function describeCall({ reason, mayHoldOldTime }) {
  return sentences(REASONS[reason], mayHoldOldTime && 'Tell them that the appointment has moved.');
}

/** A badge, and the sentences that go under it. */
export function describeReminder({ cancelledAt, reminder }) {
  const { progress, problem, mayHaveArrived, mayBeOutOfOrder, wasTold, phonedAt } = reminder;
  if (cancelledAt) {
    const explanation = wasTold
      ? 'The patient may have had a reminder already. Let them know.'
      : 'No text will go out.';
    return { label: LABELS.cancelled, kind: 'cancelled', explanation };
  }
  if (phonedAt && progress !== 'sent') {
    const explanation = sentences(`Phoned on ${formatTime(phonedAt)}.`, PROBLEMS[problem]);
    return { label: 'Phoned', kind: 'phoned', explanation };
  }
  if (mayBeOutOfOrder) {
    return { label: LABELS.sent, kind: 'uncertain', explanation: `${REASONS['out-of-order']} Phone the patient.` };
  }
  return {
    label: mayHaveArrived ? 'May have arrived' : LABELS[progress],
    kind: mayHaveArrived ? 'uncertain' : progress,
    explanation: sentences(PROBLEMS[problem], whatNext(reminder), phonedAt && `Phoned on ${formatTime(phonedAt)}.`),
  };
}

function whatNext({ progress, sendAt, problem, isInDoubt }) {
  if (progress === 'too-late') return 'The appointment began before it could be sent.';
  if (problem === 'number-refused') return 'Press Change to correct it.';
  if (isInDoubt) return 'Another try could text them twice. Phone the patient.';
  return {
    scheduled: `It goes out on ${formatTime(sendAt)}.`,
    waiting: problem ? 'It will be tried again.' : 'It is in the queue.',
    'gave-up': 'Nothing will try again by itself.',
  }[progress];
}
