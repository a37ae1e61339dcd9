import { execFileSync } from 'node:child_process';
import { chmodSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from '@jest/globals';
import { bootJobs, tempFolder, Work } from '../jobs/harness.js';
import { probe } from '../support/health.js';

export async function expectToRunAJob(url, jobConnection?) {
  const app = await bootJobs({ url }, { options: { jobConnection } });
  const { id } = await app.jobs.of(Work).quick();
  expect(await app.reaches(id, 'succeeded')).toMatchObject({ attempts: 1, history: [] });
  return app;
}

export const whyNotReady = async (url) => (await probe(url)).error?.jobStore?.reason;

/** A certificate for this machine that no system trusts. A server that runs as another user can read its files. */
export function privateCertificate() {
  const folder = tempFolder();
  const [keyFile, certFile] = [join(folder, 'key.pem'), join(folder, 'cert.pem')];
  const request = 'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 1 -subj /CN=localhost';
  const names = ['-addext', 'subjectAltName=DNS:localhost,IP:127.0.0.1'];
  execFileSync('openssl', [...request.split(' '), ...names, '-keyout', keyFile, '-out', certFile], { stdio: 'pipe' });
  chmodSync(folder, 0o755);
  chmodSync(keyFile, 0o644);
  return { key: readFileSync(keyFile, 'utf8'), cert: readFileSync(certFile, 'utf8'), keyFile, certFile };
}
