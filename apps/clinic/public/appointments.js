import { formatTime } from './clinic-time.js';
import { openChange } from './forms.js';
import { $, call, fromTemplate, isAvailable, setAvailable, setText, showBadge, showList } from './page.js';
import { describeReminder } from './reminder-words.js';

const PAGE_SIZE = 20;
const search = $('#search');
/** The last appointment of each page before this one. */
let cursors = [];
let shown = [];

/** The call list links to an appointment by its id, since its row may be on any page. */
const linkedId = () => /^#([\da-f-]{36})$/.exec(location.hash)?.[1];

function listPath() {
  if (linkedId()) return `appointments/${linkedId()}`;
  // The extra one tells whether there is another page.
  const query = new URLSearchParams({ limit: PAGE_SIZE + 1, search: search.value.trim() });
  if (cursors.length > 0) query.set('after', cursors.at(-1));
  return `appointments?${query}`;
}

export async function refreshAppointments() {
  const path = listPath();
  const answer = await call('GET', path);
  // The search or the page may have changed while the answer was on its way.
  if (!answer.ok || path !== listPath()) return answer;

  shown = [answer.body].flat().slice(0, PAGE_SIZE);
  showList($('#appointments'), shown, createRow, updateRow);
  setAvailable($('#newer'), cursors.length > 0);
  setAvailable($('#older'), answer.body.length > PAGE_SIZE);
  $('#show-all').hidden = !linkedId();
  setText($('#page'), caption());
  return answer;
}

function caption() {
  if (linkedId()) return 'One appointment.';
  return shown.length > 0 ? `Page ${cursors.length + 1}, latest bookings first` : 'No appointments found.';
}

async function showLinked() {
  search.value = '';
  cursors = [];
  await refreshAppointments();
  $('#appointments .change')?.focus();
}

export function showLatest() {
  search.value = '';
  turnTo([]);
}

function turnTo(newCursors) {
  history.replaceState(null, '', location.pathname);
  cursors = newCursors;
  setAvailable($('#older'), false);
  void refreshAppointments();
}

export function setUpList() {
  let typing;
  search.oninput = () => {
    clearTimeout(typing);
    typing = setTimeout(() => turnTo([]), 200);
  };
  $('#show-all').onclick = showLatest;
  window.onhashchange = showLinked;
  $('#newer').onclick = () => turnTo(cursors.slice(0, -1));
  $('#older').onclick = () => {
    if (isAvailable($('#older'))) turnTo([...cursors, shown.at(-1).id]);
  };
}

function createRow({ id }) {
  const row = fromTemplate('#appointment');
  const output = $('output', row);
  const current = () => shown.find((appointment) => appointment.id === id);
  const onPress = (button, act) => button.addEventListener('click', () => isAvailable(button) && act());

  for (const button of row.querySelectorAll('.send button')) {
    onPress(button, async () => {
      if (row.ariaBusy) return;
      row.ariaBusy = 'true';
      output.textContent = `${button.value}: trying…`;
      delete row.dataset.failedReminder;
      const { reminderId } = current();
      const { ok, status, body } = await call('POST', `appointments/${id}/reminder?mode=${button.value}`);
      row.ariaBusy = null;
      output.textContent = `${button.value}: ${status} ${body.message ?? ''}`;
      if (!ok) row.dataset.failedReminder = reminderId;
      await refreshAppointments();
    });
  }
  onPress($('.change', row), () =>
    openChange(current(), () => {
      output.textContent = '';
      void refreshAppointments();
    }),
  );
  onPress($('.cancel', row), async () => {
    if (!confirm(`Cancel the appointment of ${current().patientName}?`)) return;
    const { ok, body } = await call('POST', `appointments/${id}/cancel`);
    output.textContent = ok ? '' : `Not cancelled. ${body.message}`;
    await refreshAppointments();
  });
  return row;
}

function updateRow(row, appointment) {
  const { patientName, patientPhone, startsAt, cancelledAt, reminderId, status, reminder } = appointment;
  const { label, kind, explanation } = describeReminder(appointment);
  setText($('.name', row), patientName);
  setText($('.details', row), `${patientPhone} · ${formatTime(startsAt)}`);
  showBadge($('.badge', row), label, kind);
  setText($('.explanation', row), explanation);

  // A job or another desk may since have sent the text, or replaced it.
  const { failedReminder } = row.dataset;
  if (failedReminder && (status === 'sent' || failedReminder !== reminderId)) {
    delete row.dataset.failedReminder;
    setText($('output', row), '');
  }

  const canSend = !cancelledAt && status !== 'sent' && !reminder.isInDoubt && new Date(startsAt) > Date.now();
  for (const button of row.querySelectorAll('.send button')) setAvailable(button, canSend);
  for (const button of row.querySelectorAll('.changes button')) setAvailable(button, !cancelledAt);
}
