import type { Logger } from '@nestjs/common';
import type { LoadedConfig } from '../config/load-config.js';
import { kebabCase } from '../config/spelling.js';
import { ALL_KINDS, descriptionOf, type Kind } from '../core/policy-kinds.js';
import type { PipelineCatalog } from './pipeline-catalog.js';
import type { PolicyCatalog } from './policy-catalog.js';
import { worstCaseTable } from './worst-case.js';

/** Says at start what a team should know before its users find out. */
export function reportAtStart({ policies, byName }: PipelineCatalog, config: LoadedConfig, logger: Logger): void {
  const lost = ALL_KINDS.flatMap((kind) => [...lostWhileOff(policies, kind)]);
  for (const warning of [...lost, ...warningsOnInstances(policies, config)]) logger.warn(warning);
  if (byName.size > 0) logger.log(worstCaseTable([...byName.values()].flat()));
}

/** Of the instances that nothing uses, and of those that inject faults. */
export function warningsOnInstances(policies: PolicyCatalog, config: LoadedConfig): string[] {
  const unused = ALL_KINDS.flatMap((kind) => policies.settings.match(kind, policies.names(kind)).unusedPaths(config));
  const ofChaos = policies.app.chaos?.warnings() ?? [];
  return [...unused.map((path) => `Nothing uses ${path}. Is its name spelled right?`), ...ofChaos];
}

export function* lostWhileOff(policies: PolicyCatalog, kind: Kind): Iterable<string> {
  if (policies.settings.isEnabled(kind)) return;
  for (const name of policies.names(kind)) {
    const lost = descriptionOf(kind).config.lostWhenOff?.(policies.optionsOf(kind, name));
    if (lost) yield `resilience.${kebabCase(kind)}.enabled is false, which removes ${lost} "${name}".`;
  }
}
