import { refreshAppointments, setUpList, showLatest } from './appointments.js';
import { showCallList } from './call-list.js';
import { useTimeZone } from './clinic-time.js';
import { setUpBooking } from './forms.js';
import { $, call, setText } from './page.js';
import { showBreaker, showSimulator } from './panels.js';
import { ignoreSecondPresses } from './second-press.js';

const panels = new Map([
  ['call-list', showCallList],
  ['front-desk/breaker', showBreaker],
  ['front-desk/simulator', showSimulator],
]);

const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

async function loadLocale() {
  for (;;) {
    const { ok, body } = await call('GET', 'front-desk/locale');
    if (ok) return body;
    setText($('#trouble'), body.message);
    await sleep(1000);
  }
}

async function refresh() {
  const list = await refreshAppointments();
  let trouble = list.ok ? '' : list.body.message;
  for (const [path, show] of panels) {
    const { ok, status, body } = await call('GET', path);
    if (ok) show(body);
    // A clinic with a real provider has no simulator.
    else if (status === 404) panels.delete(path);
    else trouble = body.message;
  }
  setText($('#trouble'), String(trouble));
}

// Until the zone is known no time can be read, and the browser must not send the form its own way.
$('#booking').onsubmit = () => false;
const { country, timeZone } = await loadLocale();
const countryName = new Intl.DisplayNames('en', { type: 'region' }).of(country);
$('#locale').textContent = `All times are ${timeZone} time. Country for numbers without a +: ${countryName}.`;
useTimeZone(timeZone);
ignoreSecondPresses();
setUpBooking(showLatest);
setUpList();

for (;;) {
  const start = performance.now();
  await refresh();
  // The longer an answer takes, as for a search through many appointments, the less often the page asks.
  await sleep(Math.min(500 + 4 * (performance.now() - start), 5000));
}
