// The same reminders through lost replies, an outage and a crash, sent in each of the clinic's modes.
import { cpSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { Clinic, runScript, startClinic, startProvider, tally } from './clinic/rig.mjs';

const REMINDERS = 50;
const LANES = [
  { label: 'direct', mode: 'direct', takesKey: true },
  { label: 'retry', mode: 'retry', takesKey: true },
  { label: 'durable', mode: 'durable', takesKey: true },
  { label: 'durable, no key', mode: 'durable', takesKey: false },
];

const say = (text) => console.log(`${process.uptime().toFixed(0).padStart(4)} s  ${text}`);
const allAnswered = (answers) => Promise.all(answers.map(({ answered }) => answered));

/** Making an embedded database is slow and copying one is not, so the appointments are booked once. */
async function openLanes() {
  const first = await startClinic(await startProvider());
  const appointments = await first.bookMany(REMINDERS);
  await first.process.end('SIGTERM');
  const open = async (lane) => {
    const provider = await startProvider();
    const clinic = await Clinic.create(provider, { SMS_TAKES_KEY: String(lane.takesKey) });
    cpSync(first.env.DATA_DIR, clinic.env.DATA_DIR, { recursive: true });
    return { ...lane, provider, clinic: await clinic.start() };
  };
  return { appointments, lanes: await Promise.all(LANES.map(open)) };
}

await runScript(async () => {
  say(`Booking ${REMINDERS} appointments, and starting a clinic and a provider for each mode.`);
  const { appointments, lanes } = await openLanes();
  const unasked = [...appointments];
  const inEachLane = (work) => Promise.all(lanes.map(work));
  const switchProviders = (fault) => {
    for (const { provider, takesKey } of lanes) provider.switchTo({ ...fault, honoursKey: takesKey });
  };

  /** Asks once for each of the next reminders, as a front desk would. */
  async function ask(count, pauseMs) {
    const answers = [];
    for (const appointment of unasked.splice(0, count)) {
      // A crash cuts off the requests that are still waiting.
      for (const { clinic, mode } of lanes) {
        answers.push({ mode, answered: clinic.remind(appointment, mode).catch(() => {}) });
      }
      await sleep(pauseMs);
    }
    return answers;
  }

  say('20 reminders while all is well.');
  await allAnswered(await ask(20, 50));

  say('10 reminders; the provider delivers 4 of them but loses the reply.');
  await sleep(500);
  switchProviders({ mode: 'lost-reply', times: 4 });
  await allAnswered(await ask(10, 50));
  await sleep(500);

  say('The provider goes down. 15 reminders.');
  switchProviders({ mode: 'down' });
  const cutOff = await ask(15, 200);
  // Only a 202 is a promise, and a busy machine may not have given them all yet.
  await allAnswered(cutOff.filter(({ mode }) => mode === 'durable'));
  await sleep(1000);

  say('kill -9 on every clinic, and a restart.');
  await inEachLane(({ clinic }) => clinic.crashAndRestart());
  await allAnswered(cutOff);

  say('5 reminders in the last second of the outage.');
  const lastAnswers = await ask(5, 200);
  // A clinic that has just started may be slow to make its one try, which would then miss the outage.
  await allAnswered(lastAnswers.filter(({ mode }) => mode === 'direct'));
  switchProviders({ mode: 'up' });
  say('The provider is back.');
  await allAnswered(lastAnswers);

  const progress = setInterval(() => {
    const counts = lanes.map(({ label, provider }) => `${label} ${tally(provider, appointments).delivered}`);
    say(`Delivered so far: ${counts.join('; ')}.`);
  }, 5000).unref();
  await inEachLane(({ clinic, mode }) => mode === 'durable' && clinic.settled(300_000));
  clearInterval(progress);

  const printRow = (label, ...cells) =>
    console.log(label.padEnd(16) + cells.map((cell) => String(cell).padStart(13)).join(''));
  console.log(`\nOf ${REMINDERS} reminders, counted at the provider:\n`);
  printRow('Mode', 'Delivered', 'Lost', 'Texted twice', 'To phone', 'Missed');
  for (const { label, mode, takesKey, clinic, provider } of lanes) {
    const { delivered, lost, textedTwice } = tally(provider, appointments);
    const listed = new Set((await clinic.get('/call-list')).body.map(({ id }) => id));
    const unlisted = appointments.filter(({ id }) => !listed.has(id));
    const missed = tally(provider, unlisted).lost;
    printRow(label, delivered, lost, textedTwice, listed.size, missed);

    const mustReachAll = mode === 'durable' && takesKey;
    if (textedTwice > 0 || missed > 0 || (mustReachAll && lost > 0)) process.exitCode = 1;
  }
  console.log(`
Lost: never texted. To phone: on the front desk's call list. Missed: neither texted nor listed.
A lost reply looks like a failure. With an idempotency key the text is sent again, and the provider drops
the repeat. Without one it is not sent again, and the patient is phoned.`);
});
