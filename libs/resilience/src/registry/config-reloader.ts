import { isDeepStrictEqual } from 'node:util';
import { Logger } from '@nestjs/common';
import { refuse, refuseAll } from '../config/config.error.js';
import type { LoadedConfig } from '../config/load-config.js';
import { printable } from '../config/secrets.js';
import { kebabCase } from '../config/spelling.js';
import type { Policy } from '../core/engine/policy.js';
import { ALL_KINDS, descriptionOf } from '../core/policy-kinds.js';
import { describePolicies, type PolicyReport } from './describe.js';
import type { PipelineCatalog } from './pipeline-catalog.js';
import type { PolicyCatalog } from './policy-catalog.js';
import type { PolicySettings } from './policy-settings.js';
import { unusedInstances } from './start-report.js';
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

/** @internal How an app reads its config, and turns that into the settings of its policies. */
export interface ConfigReader {
  load(): LoadedConfig;
  settingsOf(config: LoadedConfig): PolicySettings;
}

/** @internal Reads the config again and reconfigures the app's policies: all of them, or none. */
export class ConfigReloader {
  /** Undefined until the first reload. */
  last: ReloadResult | undefined = undefined;
  private readonly logger = new Logger('Resilience');
  private readonly policies: PolicyCatalog;
  private current: LoadedConfig;

  constructor(
    private readonly started: LoadedConfig,
    private readonly reader: ConfigReader,
    private readonly pipelines: PipelineCatalog,
  ) {
    this.policies = pipelines.policies;
    this.current = started;
  }

  /** It never throws: a bad file must not end a service that runs well. */
  reload(): ReloadResult {
    try {
      this.last = this.apply(this.reader.load());
    } catch (thrown) {
      const error = thrown as Error;
      const lines = error.message.split('\n').map(printable).join('\n');
      this.logger.error(`The config was not reloaded, and nothing has changed. ${lines}`);
      this.last = { error, changed: [], needRestart: this.last?.needRestart ?? [] };
    }
    return this.last;
  }

  private apply(next: LoadedConfig): ReloadResult {
    this.refuseLostFiles(next);
    const settingsBefore = describePolicies(this.policies);
    const warningsBefore = this.warnings();

    const settings = this.reader.settingsOf(this.withSwitchesAsStarted(next));
    this.policies.reconfigure(settings, (asChanged) => this.verifyRequirements(asChanged, next));
    this.policies.app.chaos?.reconfigure(next.settings.chaos);
    const changedChaos = changedKeys(this.current, next).filter(isOfChaos);
    this.current = next;

    const changed = [...changesBetween(settingsBefore, describePolicies(this.policies)), ...changedChaos];
    const result = { changed, needRestart: changedKeys(this.started, next).filter(needsRestart) };
    this.report(result, warningsBefore);
    return result;
  }

  /** The next start would refuse it too. */
  private verifyRequirements(asChanged: Map<Policy, Policy>, next: LoadedConfig): void {
    const methods = this.pipelines.methods.map(({ name, policies }) => {
      return { name, policies: policies.map((policy) => asChanged.get(policy)!) };
    });
    refuseAll(unmetRequirements(methods, next));
  }

  /** An editor or a failed deploy can leave a file gone or empty, which would put every limit back to its default. */
  private refuseLostFiles(next: LoadedConfig): void {
    for (const file of this.current.files) {
      if (!next.files.includes(file)) refuse(file, 'is missing.');
      if (next.emptyFiles.includes(file) && !this.current.emptyFiles.includes(file)) refuse(file, 'is empty.');
    }
  }

  /** Which policies a pipeline has is settled when it is built. */
  private withSwitchesAsStarted(next: LoadedConfig): LoadedConfig {
    const started = this.started.settings;
    const sections = ALL_KINDS.map((kind) => [kind, { ...next.settings[kind], enabled: started[kind].enabled }]);
    return { ...next, settings: { ...next.settings, ...Object.fromEntries(sections), routes: started.routes } };
  }

  private warnings(): string[] {
    const unused = ALL_KINDS.flatMap((kind) => [...unusedInstances(this.policies, kind, this.current)]);
    return [...this.current.warnings, ...unused, ...(this.policies.app.chaos?.warnings() ?? [])];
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

/** A reload adds and removes no policy, so the two lists are in one order. */
function changesBetween(before: PolicyReport[], after: PolicyReport[]): string[] {
  return before.flatMap(({ kind, name, settings: old }, index) => {
    const { settings } = after[index]!;
    const keys = Object.keys({ ...old, ...settings });
    const differing = keys.filter((key) => !isDeepStrictEqual(old[key]?.value, settings[key]?.value));
    return differing.map((key) => `${kebabCase(kind)} "${name}" ${key}`);
  });
}

function changedKeys({ origins: before }: LoadedConfig, { origins: after }: LoadedConfig): string[] {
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
