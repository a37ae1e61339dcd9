import { formatTime, fromField, toField, tomorrowMorning } from './clinic-time.js';
import { $, call, isAvailable, setAvailable } from './page.js';
import { restartPressTimer } from './second-press.js';

const booking = $('#booking');
const change = $('#change');
const dialog = $('dialog');

// `crypto.randomUUID` is missing on a page that is served over plain HTTP.
const newKey = () => crypto.getRandomValues(new Uint32Array(4)).join('-');

export function setUpBooking(onBooked) {
  // Pressing Book again after a lost reply repeats the key, and so books nothing new.
  let key = newKey();
  booking.oninput = () => {
    key = newKey();
    $('#booked').textContent = '';
  };
  booking.elements.startsAt.value ||= tomorrowMorning();
  // Nothing has been typed since the last booking emptied the form.
  $('button', booking).onclick = () => $('#booked').textContent === '';

  onSubmit(booking, async ({ remindBefore, ...details }) => {
    const body = { ...details, remindBefore: remindBefore || undefined };
    const answer = await call('POST', 'appointments', body, { 'idempotency-key': key });
    if (answer.status >= 500 && answer.headers.get('x-should-retry') === 'false') {
      // This key will never get another answer.
      key = newKey();
      return { body: { message: 'This booking may have been made. Look for it in the list before you book again.' } };
    }
    if (!answer.ok) return answer;

    $('#booked').textContent = `Booked ${details.patientName} for ${formatTime(details.startsAt)}.`;
    booking.reset();
    booking.elements.startsAt.value = tomorrowMorning();
    booking.elements.patientName.focus();
    onBooked();
    return answer;
  });
}

export function openChange({ id, patientName, patientPhone, startsAt }, onChanged) {
  const before = { patientName, patientPhone, startsAt: toField(startsAt) };
  for (const [name, value] of Object.entries(before)) change.elements[name].value = value;
  showErrors(change, []);
  $('#close').onclick = () => dialog.close();
  dialog.showModal();

  onSubmit(change, async (details) => {
    // Only what was edited, so as not to undo what a colleague has changed meanwhile.
    const edited = Object.entries(details).filter(([name]) => change.elements[name].value !== before[name]);
    const answer = await call('PATCH', `appointments/${id}`, Object.fromEntries(edited));
    if (!answer.ok) return answer;

    restartPressTimer();
    dialog.close();
    onChanged();
    return answer;
  });
}

function onSubmit(form, send) {
  const button = $('button', form);
  form.onsubmit = async (event) => {
    event.preventDefault();
    if (!isAvailable(button)) return;

    const fields = Object.fromEntries(new FormData(form));
    const { time, mistake } = fromField(fields.startsAt);

    setAvailable(button, false);
    // A time that cannot be read goes as an empty one. The clinic refuses that, and names the other mistakes too.
    const { ok, body } = await send({ ...fields, startsAt: time ?? '' });
    setAvailable(button, true);
    const messages = ok ? [] : [body.message].flat();
    showErrors(form, mistake ? [...messages, `startsAt: ${mistake}`] : messages);
  };
}

/** A message that starts with a field's name goes beside that field, in place of an earlier one. */
function showErrors(form, messages) {
  for (const alert of form.querySelectorAll('[role=alert]')) alert.textContent = '';
  for (const input of form.querySelectorAll('input')) input.removeAttribute('aria-invalid');
  for (const message of messages) {
    const [, name, text] = /^(\w+): (.*)/.exec(message) ?? [];
    const input = form.elements[name];
    input?.setAttribute('aria-invalid', 'true');
    const alert = $('[role=alert]', input?.closest('div') ?? $('footer', form));
    alert.textContent = input ? text : message;
  }
  $('[aria-invalid]', form)?.focus();
}
