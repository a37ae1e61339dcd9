import { formatTime } from './clinic-time.js';
import { $, call, fromTemplate, setText, showList } from './page.js';
import { describeCall } from './reminder-words.js';
import { restartPressTimer } from './second-press.js';

export function showCallList(calls) {
  setText($('#call-count'), calls.length > 0 ? `(${calls.length})` : '');
  $('#no-calls').hidden = calls.length > 0;
  // A move makes a new reminder, and so a new entry.
  const entries = calls.map((entry) => ({ ...entry, id: entry.reminderId, appointmentId: entry.id }));
  showList($('#call-list'), entries, createEntry, updateEntry);
}

function createEntry({ appointmentId, reminderId, patientPhone }) {
  const entry = fromTemplate('#call');
  $('.name', entry).href = `#${appointmentId}`;
  Object.assign($('.phone', entry), { href: `tel:${patientPhone}`, textContent: patientPhone });
  $('button', entry).onclick = async () => {
    const { ok, body } = await call('POST', `reminders/${reminderId}/phoned`);
    if (!ok) return setText($('[role=alert]', entry), `Not saved. ${body.message}`);

    restartPressTimer();
    entry.remove();
  };
  return entry;
}

function updateEntry(entry, details) {
  setText($('.name', entry), details.patientName);
  setText($('.time', entry), formatTime(details.startsAt));
  setText($('.explanation', entry), describeCall(details));
}
