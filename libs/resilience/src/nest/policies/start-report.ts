import type { Logger } from '@nestjs/common';
import type { PipelineCatalog } from './pipeline-catalog.js';
import { ALL_KINDS, instancesKey } from './policy-kinds.js';
import { worstCaseTable } from './worst-case.js';

/** Says at start what a team should know before its users find out. */
export function reportAtStart({ policies, byName }: PipelineCatalog, logger: Logger): void {
  const { settings } = policies;
  for (const kind of ALL_KINDS) {
    const used = new Set(policies.names(kind).map((name) => settings.instance(kind, name)));
    const unused = settings.instanceNames(kind).filter((name) => !used.has(name));
    for (const name of unused) logger.warn(`Nothing uses ${instancesKey(kind)}.${name}. Is its name spelled right?`);
  }
  for (const name of settings.enabled('concurrencyLimit') ? [] : policies.names('concurrencyLimit')) {
    const isLock = policies.optionsOf('concurrencyLimit', name).limit === 1;
    if (isLock) logger.warn(`resilience.concurrency-limit.enabled is false, which removes the lock "${name}".`);
  }
  if (byName.size > 0) logger.log(worstCaseTable([...byName.values()].flat()));
}
