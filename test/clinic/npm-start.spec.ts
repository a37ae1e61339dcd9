import { execSync } from 'node:child_process';
import { createServer } from 'node:http';
import { afterEach, describe, expect, it, jest } from '@jest/globals';
import { ClinicApi, launch, listen, tearDown, tempFolder } from '../../scripts/clinic/rig.mjs';
import { eventually, freePort, LONG_TEST_MS } from '../support/servers.mjs';

jest.setTimeout(LONG_TEST_MS);

describe('npm start', () => {
  const groups: number[] = [];
  const isRunning = (group) => {
    try {
      return process.kill(-group, 0);
    } catch {
      return false;
    }
  };
  afterEach(async () => {
    for (const group of groups.splice(0).filter(isRunning)) process.kill(-group, 'SIGKILL');
    await tearDown();
  });

  /** In a process group of its own, as a terminal would run it. The build is done already. */
  function npmStart(PORT) {
    const env = { PORT, DATA_DIR: tempFolder(), HOME: tempFolder(), npm_config_update_notifier: 'false' };
    const run = launch('npm', ['start', '--ignore-scripts'], { env, detached: true } as any);
    groups.push(run.child.pid!);
    return run;
  }

  it('prints where to look and requests that work, and Ctrl-C ends both apps', async () => {
    const run = npmStart(String(await freePort()));
    await run.until(() => run.log.includes('Ctrl-C'));
    const printed = (pattern) => pattern.exec(run.log)[1];

    const urls = ['Front desk', 'Jobs dashboard', 'Readiness', 'Metrics', 'SMS provider'].map((label) =>
      printed(new RegExp(`  ${label} +(http\\S+)`)),
    );
    for (const url of urls) await eventually(async () => expect((await fetch(url)).status).toBe(200));

    const curl = (command) =>
      JSON.parse(execSync(command, { encoding: 'utf8', stdio: 'pipe', env: { PATH: process.env.PATH } }));
    const { id } = curl(printed(/(curl [^]*?}')/));
    expect(curl(printed(/(curl -X POST .*)/).replace('THE_ID', id)).status).toBe('pending');
    await eventually(async () => {
      const { body } = await new ClinicApi(urls[0]).get('front-desk/simulator');
      expect(body.phones).toEqual({ '+15550100001': [expect.stringContaining('Patient 1')] });
    });

    process.kill(-run.child.pid!, 'SIGINT');
    await run.exited;
    for (const url of urls) await expect(fetch(url)).rejects.toThrow('fetch failed');
    expect(run.log).not.toMatch(/has ended|ERROR/);
  });

  it('says so when its port is taken, and how to choose another', async () => {
    const { port } = new URL(await listen(createServer()));
    const run = npmStart(port);
    expect((await run.exited).code).toBe(1);
    expect(run.log).toContain(`Port ${port} is taken. Choose another, as in: PORT=3100 npm start`);
  });
});
