import { formatTime } from './clinic-time.js';
import { openChange } from './forms.js';
import { $, call, isAvailable, setAvailable, setText, showBadge, showList } from './page.js';
import { describeReminder } from './reminder-words.js';

const PAGE_SIZE = 20;
const search = $('#search');
/** The last appointment of each page before this one. */
let cursors = [];
let shown = [];

function listPath() {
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

  shown = answer.body.slice(0, PAGE_SIZE);
  showList($('#appointments'), shown, createRow, updateRow);
  setAvailable($('#newer'), cursors.length > 0);
  setAvailable($('#older'), answer.body.length > PAGE_SIZE);
  setText(
    $('#page'),
    shown.length > 0 ? `Page ${cursors.length + 1}, latest bookings first` : 'No appointments found.',
  );
  return answer;
}

export function showLatest() {
  search.value = '';
  turnTo([]);
}

function turnTo(newCursors) {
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
  $('#newer').onclick = () => turnTo(cursors.slice(0, -1));
  $('#older').onclick = () => {
    if (isAvailable($('#older'))) turnTo([...cursors, shown.at(-1).id]);
  };
}

function createRow({ id }) {
  const row = $('#appointment').content.firstElementChild.cloneNode(true);
  const output = $('output', row);
  const current = () => shown.find((appointment) => appointment.id === id);
  const onPress = (button, act) => button.addEventListener('click', () => isAvailable(button) && act());

  for (const button of row.querySelectorAll('.send button')) {
    onPress(button, async () => {
      // Two tries at once would text twice, if the provider ignores the key.
      if (row.ariaBusy) return;
      row.ariaBusy = 'true';
      output.textContent = `${button.value}: trying…`;
      const { status, body } = await call('POST', `appointments/${id}/reminder?mode=${button.value}`);
      row.ariaBusy = null;
      output.textContent = `${button.value}: ${status} ${body.message ?? ''}`;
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
  const { patientName, patientPhone, startsAt, cancelledAt, status } = appointment;
  const { label, kind, explanation } = describeReminder(appointment);
  setText($('.name', row), patientName);
  setText($('.details', row), `${patientPhone} · ${formatTime(startsAt)}`);
  showBadge($('.badge', row), label, kind);
  setText($('.explanation', row), explanation);

  const canSend = !cancelledAt && status !== 'sent' && new Date(startsAt) > Date.now();
  for (const button of row.querySelectorAll('.send button')) setAvailable(button, canSend);
  for (const button of row.querySelectorAll('.changes button')) setAvailable(button, !cancelledAt);
}
