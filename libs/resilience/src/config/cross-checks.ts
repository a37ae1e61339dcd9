import type { Findings } from './config.error.js';
import { CODE_SOURCES, DEFAULTS_SOURCE, type Entry, type Environment } from './entry.js';
import type { Slot } from './layers.js';
import { springKeys } from './profiles.js';
import type { Origin } from './settings-reader.js';

// Values that are each valid, but would not do what their writer meant.

/** Resilience4j's window counts calls by default, and ours seconds. With thin traffic, a short one never fills. */
export function checkWindowTypes(root: Slot, origins: Map<string, Origin>, findings: Findings): void {
  const section = root.children.get('circuitBreaker');
  const isOn = origins.get('resilience.circuit-breaker.enabled')?.value;
  if (!section || !isOn || section.children.has('slidingWindowType')) return;

  const instances = section.children.get('instances')?.children.values() ?? [];
  for (const { children } of [section, ...instances]) {
    const size = children.get('slidingWindowSize');
    if (!size || children.has('slidingWindowType')) continue;

    const message =
      `${size.path} has no sliding-window-type. ` +
      'Set that to COUNT_BASED for calls, as in Resilience4j, or to TIME_BASED for seconds.';
    // The options of forRoot were written for this library, and not copied from a Spring service.
    const isInCode = [DEFAULTS_SOURCE, ...Object.values(CODE_SOURCES)].includes(size.entry.source);
    if (isInCode) findings.addWarning(size.entry, message);
    else findings.addProblem(size.entry, message);
  }
}

/** `${DATABASE_URL:embedded}` suits a laptop. On a server it means that the variable was forgotten. */
export function checkEmbeddedStore(origins: Map<string, Origin>, env: Environment, findings: Findings): void {
  const url = origins.get('resilience.jobs.url');
  const unsetKey = url?.placeholders?.unsetKey;
  const isOn = origins.get('resilience.jobs.enabled')?.value;
  const isDeployed = env.KUBERNETES_SERVICE_HOST || isProduction(env);
  if (!isOn || !isDeployed || url?.value !== 'embedded' || unsetKey === undefined) return;

  const where = env.KUBERNETES_SERVICE_HOST ? 'in Kubernetes' : 'with NODE_ENV=production';
  findings.addProblem(
    url,
    `resilience.jobs.url falls back to embedded, as ${unsetKey} is not set. That is refused ${where}: ` +
      `the jobs would be lost with this instance's disk. ` +
      `Set ${unsetKey} to a store's URL, or to embedded if the disk lasts.`,
  );
}

const DAY_MS = 86_400_000;

/** A time that has passed is no mistake: an instance must still be able to restart. */
export function checkChaosEnds(origins: Map<string, Origin>, env: Environment, findings: Findings): void {
  const enabled = origins.get('resilience.chaos.enabled');
  const until = origins.get('resilience.chaos.until');
  if (!enabled?.value || !isProduction(env)) return;

  if (until?.value === undefined) {
    const advice = 'Set resilience.chaos.until to a time at most a day ahead.';
    findings.addProblem(enabled, `resilience.chaos needs an end with NODE_ENV=production. ${advice}`);
  } else if (Date.parse(until.value as string) > Date.now() + DAY_MS) {
    findings.addProblem(until, 'resilience.chaos.until must be at most a day ahead with NODE_ENV=production.');
  }
}

function isProduction(env: Environment): boolean {
  return env.NODE_ENV?.trim().toLowerCase() === 'production';
}

/** Keys that Spring would act on, and we do not. */
export function checkSpringKeys(entries: Entry[], findings: Findings): void {
  const resilience4j = entries.find(({ key }) => /^resilience4j(\.|$)/i.test(key));
  if (resilience4j) findings.addWarning(resilience4j, 'resilience4j is not read. Move its settings under resilience.');

  const imports = springKeys(entries).get('spring.config.import');
  if (imports) findings.addWarning(imports, "spring.config.import is not read. Use a profile's file.");
}
