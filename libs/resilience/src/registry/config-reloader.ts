import { isDeepStrictEqual } from 'node:util';
import { Logger } from '@nestjs/common';
import { refuse, refuseAll } from '../config/config.error.js';
import type { LoadedConfig } from '../config/load-config.js';
import { printable } from '../config/secrets.js';
import { kebabCase } from '../config/spelling.js';
import { ALL_KINDS, descriptionOf } from '../core/policy-kinds.js';
import { loadAppConfig } from '../nest/config.feature.js';
import type { AppOptions } from '../nest/module-options.js';
import { describePolicies } from './describe.js';
import type { PipelineCatalog } from './pipeline-catalog.js';
import type { PolicyCatalog } from './policy-catalog.js';
import { warningsOnInstances } from './start-report.js';
import { unmetRequirements } from './worst-case.js';

/** What one reload did. */
export interface ReloadResult {
  /** Why nothing has changed, if the new config was refused. */
  readonly error?: Error;
  /** The policies' settings that have a new value, as in `retry "sms" max-retries`. */
  readonly changed: readonly string[];
  /** The keys that differ from what the app started with, and take effect only at its next start. */
  readonly needRestart: readonly string[];
}

/** @internal Reads the config again and reconfigures the app's policies: all of them, or none. */
export class ConfigReloader {
  /** Undefined until the first reload. */
  last: ReloadResult | undefined = undefined;
  private readonly logger = new Logger('Resilience');
  private current: LoadedConfig;

  constructor(
    private readonly started: LoadedConfig,
    private readonly options: AppOptions,
    private readonly pipelines: PipelineCatalog,
  ) {
    this.current = started;
  }

  /** It never throws: a bad file must not end a service that runs well. */
  reload(): ReloadResult {
    try {
      this.last = this.apply(loadAppConfig(this.options));
    } catch (thrown) {
      const error = thrown as Error;
      const lines = error.message.split('\n').map(printable).join('\n');
      this.logger.error(`The config was not reloaded, and nothing has changed. ${lines}`);
      this.last = { error, changed: [], needRestart: this.last?.needRestart ?? [] };
    }
    return this.last;
  }

  private apply(next: LoadedConfig): ReloadResult {
    const { policies, methods } = this.pipelines;
    this.refuseLostFiles(next);
    const settingsBefore = settingsInEffect(policies);
    const warningsBefore = this.warnings();

    policies.reconfigure(policies.settings.reloaded(next), (asChanged) => {
      // The next start would refuse it too.
      const changedMethods = methods.map(({ name, policies: own }) => {
        return { name, policies: own.map((policy) => asChanged.get(policy)!) };
      });
      refuseAll(unmetRequirements(changedMethods, next));
    });
    policies.app.chaos?.reconfigure(next.settings.chaos);
    const changedChaos = changedKeys(this.current.origins, next.origins).filter(isOfChaos);
    this.current = next;

    const changed = [...changedKeys(settingsBefore, settingsInEffect(policies)), ...changedChaos];
    const result = { changed, needRestart: changedKeys(this.started.origins, next.origins).filter(needsRestart) };
    this.report(result, warningsBefore);
    return result;
  }

  /** An editor or a failed deploy can leave a file gone or empty, which would put every limit back to its default. */
  private refuseLostFiles(next: LoadedConfig): void {
    for (const file of this.current.files) {
      if (!next.files.includes(file)) refuse(file, 'is missing.');
      if (next.emptyFiles.includes(file) && !this.current.emptyFiles.includes(file)) refuse(file, 'is empty.');
    }
  }

  private warnings(): string[] {
    return [...this.current.warnings, ...warningsOnInstances(this.pipelines.policies, this.current)];
  }

  private report({ changed, needRestart }: ReloadResult, warningsBefore: string[]): void {
    if (changed.length > 0) this.logger.log(printable(`Reloaded the config. Changed: ${changed.join(', ')}.`));
    else if (this.last?.error) this.logger.log('Reloaded the config. No policy has changed.');

    if (needRestart.length > 0 && !isDeepStrictEqual(needRestart, this.last?.needRestart)) {
      this.logger.warn(printable(`These settings take effect only after a restart: ${needRestart.join(', ')}.`));
    }
    for (const warning of this.warnings()) {
      if (!warningsBefore.includes(warning)) this.logger.warn(warning);
    }
  }
}

type Values = ReadonlyMap<string, { readonly value: unknown }>;

/** By the names that `ReloadResult.changed` gives them. */
function settingsInEffect(policies: PolicyCatalog): Values {
  const lines = describePolicies(policies).flatMap(({ kind, name, settings }) =>
    Object.entries(settings).map(([key, setting]) => [`${kebabCase(kind)} "${name}" ${key}`, setting] as const),
  );
  return new Map(lines);
}

function changedKeys(before: Values, after: Values): string[] {
  const keys = new Set([...before.keys(), ...after.keys()]);
  return [...keys].filter((key) => !isDeepStrictEqual(before.get(key)?.value, after.get(key)?.value));
}

function isOfChaos(key: string): boolean {
  return key.startsWith('resilience.chaos.');
}

function needsRestart(key: string): boolean {
  const kind = ALL_KINDS.find((candidate) => key.startsWith(`resilience.${kebabCase(candidate)}.`));
  if (!kind) return !isOfChaos(key) && !key.startsWith('resilience.require.');
  const fixed = ['enabled', ...(descriptionOf(kind).config.needRestart ?? [])];
  return fixed.some((option) => key.endsWith(`.${kebabCase(option)}`));
}
