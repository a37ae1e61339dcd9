import type { Logger } from '@nestjs/common';
import type { PipelineCatalog } from './pipeline-catalog.js';
import type { PolicyCatalog } from './policy-catalog.js';
import { ALL_KINDS, KINDS } from './policy-kinds.js';
import { worstCaseTable } from './worst-case.js';

/** Says at start what a team should know before its users find out. */
export function reportAtStart(catalog: PipelineCatalog, logger: Logger): void {
  for (const warning of [...unusedInstances(catalog.policies), ...removedLocks(catalog.policies)]) {
    logger.warn(warning);
  }
  const pipelines = [...catalog.all().values()].flat();
  if (pipelines.length > 0) logger.log(worstCaseTable(pipelines));
}

function unusedInstances(policies: PolicyCatalog): string[] {
  const { settings } = policies;
  return ALL_KINDS.flatMap((kind) => {
    const used = new Set(policies.names(kind).map((name) => settings.instance(kind, name)));
    return settings
      .instanceNames(kind)
      .filter((name) => !used.has(name))
      .map(
        (name) =>
          `Nothing uses resilience.${KINDS[kind].section}.instances.${name}. Is its name spelled right?`,
      );
  });
}

function removedLocks(policies: PolicyCatalog): string[] {
  if (policies.settings.enabled('concurrencyLimit')) return [];
  return policies
    .names('concurrencyLimit')
    .filter((name) => policies.optionsOf('concurrencyLimit', name).limit === 1)
    .map((name) => `resilience.concurrency-limit.enabled is false, which removes the lock "${name}".`);
}
