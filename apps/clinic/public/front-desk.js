// All text goes in through textContent, so whatever a name or a message holds stays text.
const $ = (selector, within = document) => within.querySelector(selector);
const booking = $('#booking');
const fault = $('#fault');
const rows = new Map();

async function call(method, path, body) {
  const init = body ? { headers: { 'content-type': 'application/json' }, body: JSON.stringify(body) } : {};
  try {
    const response = await fetch(path, { method, ...init });
    return { ok: response.ok, status: response.status, body: await response.json() };
  } catch {
    return { ok: false, status: '', body: { message: 'The clinic does not answer.' } };
  }
}

function showBadge(badge, state) {
  badge.textContent = state;
  badge.className = `badge ${state}`;
}

function createRow({ id, patientName, patientPhone, startsAt }) {
  const row = $('#appointment').content.firstElementChild.cloneNode(true);
  const time = new Date(startsAt).toLocaleString([], { dateStyle: 'short', timeStyle: 'short' });
  $('.name', row).textContent = patientName;
  $('.details', row).textContent = `${patientPhone} · ${time}`;
  for (const button of row.querySelectorAll('button')) {
    button.onclick = async () => {
      $('output', row).textContent = `${button.value}: …`;
      const { status, body } = await call('POST', `appointments/${id}/reminder?mode=${button.value}`);
      $('output', row).textContent = `${button.value}: ${status} ${body.message ?? ''}`;
    };
  }
  return row;
}

// Rows are kept between refreshes, or a click or the focus could land on one that has just been replaced.
function showAppointments(appointments) {
  for (const appointment of appointments.toReversed()) {
    if (!rows.has(appointment.id)) {
      rows.set(appointment.id, createRow(appointment));
      $('#appointments').prepend(rows.get(appointment.id));
    }
    showBadge($('.badge', rows.get(appointment.id)), appointment.status);
  }
  for (const [id, row] of rows) {
    if (appointments.some((appointment) => appointment.id === id)) continue;
    row.remove();
    rows.delete(id);
  }
}

function showBreaker({ state, failureRate }) {
  showBadge($('#breaker'), state);
  $('#failure-rate').textContent = Math.round(failureRate);
}

function showSimulator({ fault: { mode, honoursKey }, calls, phones }) {
  $('#simulator').hidden = false;
  $('#calls').textContent = calls;
  if (!fault.contains(document.activeElement)) {
    fault.elements.mode.value = mode;
    fault.elements.honoursKey.checked = honoursKey;
  }
  const element = (tag, textContent) => Object.assign(document.createElement(tag), { textContent });
  $('#phones').replaceChildren(
    ...Object.entries(phones)
      .slice(-20)
      .reverse()
      .flatMap(([phone, texts]) => [element('dt', phone), ...texts.map((text) => element('dd', text))]),
  );
}

const views = new Map([
  ['appointments?limit=20', showAppointments],
  ['front-desk/breaker', showBreaker],
  ['front-desk/simulator', showSimulator],
]);

async function refresh() {
  let trouble = '';
  for (const [path, show] of views) {
    const { ok, status, body } = await call('GET', path);
    if (ok) show(body);
    // A clinic with a real provider has no simulator.
    else if (status === 404) views.delete(path);
    else trouble = body.message;
  }
  $('#trouble').textContent = trouble;
  setTimeout(() => void refresh(), 500);
}

booking.onsubmit = async (event) => {
  event.preventDefault();
  const fields = Object.fromEntries(new FormData(booking));
  const { ok, body } = await call('POST', 'appointments', { ...fields, startsAt: new Date(fields.startsAt) });
  $('#booking-error').textContent = ok ? '' : [body.message].flat().join('; ');
  const sample = /^Patient (\d+)$/.exec(fields.patientName);
  if (!ok || !sample) return;
  const next = Number(sample[1]) + 1;
  booking.elements.patientName.value = `Patient ${next}`;
  booking.elements.patientPhone.value = `+${15550100000 + next}`;
};

fault.onchange = () => {
  const { mode, honoursKey } = fault.elements;
  void call('PUT', 'front-desk/simulator', { mode: mode.value, honoursKey: honoursKey.checked });
};

booking.elements.startsAt.value = `${new Date(Date.now() + 86_400_000).toISOString().slice(0, 10)}T09:30`;
await refresh();
