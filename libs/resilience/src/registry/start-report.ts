import type { Logger } from '@nestjs/common';
import { isOnlyInDefaults, type LoadedConfig } from '../config/load-config.js';
import { kebabCase } from '../config/spelling.js';
import { ALL_KINDS, descriptionOf, type Kind } from '../core/policy-kinds.js';
import type { PipelineCatalog } from './pipeline-catalog.js';
import type { PolicyCatalog } from './policy-catalog.js';
import { instancesKey } from './policy-settings.js';
import { worstCaseTable } from './worst-case.js';

/** Says at start what a team should know before its users find out. */
export function reportAtStart({ policies, byName }: PipelineCatalog, config: LoadedConfig, logger: Logger): void {
  for (const kind of ALL_KINDS) {
    for (const warning of unusedInstances(policies, kind, config)) logger.warn(warning);
    for (const warning of lostWhileOff(policies, kind)) logger.warn(warning);
  }
  for (const warning of policies.app.chaos?.warnings() ?? []) logger.warn(warning);
  if (byName.size > 0) logger.log(worstCaseTable([...byName.values()].flat()));
}

export function* unusedInstances(policies: PolicyCatalog, kind: Kind, config: LoadedConfig): Iterable<string> {
  for (const name of policies.settings.unusedInstances(kind, policies.names(kind))) {
    const path = `${instancesKey(kind)}.${name}`;
    if (!isOnlyInDefaults(config, path)) yield `Nothing uses ${path}. Is its name spelled right?`;
  }
}

export function* lostWhileOff(policies: PolicyCatalog, kind: Kind): Iterable<string> {
  if (policies.settings.isEnabled(kind)) return;
  for (const name of policies.names(kind)) {
    const lost = descriptionOf(kind).config.lostWhenOff?.(policies.optionsOf(kind, name));
    if (lost) yield `resilience.${kebabCase(kind)}.enabled is false, which removes ${lost} "${name}".`;
  }
}
