import { isOnlyInDefaults, type LoadedConfig } from './load-config.js';
import { plainName } from './spelling.js';

/**
 * Matches the names that an app uses to the `instances` of one section. A variable cannot spell `Payments.charge`,
 * so case and punctuation count only between instances that differ in nothing else.
 */
export class InstanceNames {
  private readonly byPlainName = new Map<string, string[]>();
  /** The name that first asked for each instance. */
  private readonly firstUsers = new Map<string, string>();

  /** `path` is for messages, as in `resilience.http.instances`. */
  constructor(
    private readonly path: string,
    private readonly instances: object,
  ) {
    for (const name of Object.keys(instances)) this.byPlainName.set(plainName(name), [...this.spellingsOf(name), name]);
  }

  /** The instance that configures `name`, as the config spells it. */
  find(name: string): string | undefined {
    if (Object.hasOwn(this.instances, name)) return name;
    const [fitting, another] = this.spellingsOf(name);
    if (another !== undefined) throw this.ambiguity(fitting!, another, name);
    return fitting;
  }

  /** As `find`, and notes that the instance is in use. */
  use(name: string): string | undefined {
    const instance = this.find(name);
    if (instance !== undefined && !this.firstUsers.has(instance)) this.firstUsers.set(instance, name);
    return instance;
  }

  firstUserOf(instance: string): string | undefined {
    return this.firstUsers.get(instance);
  }

  unused(): string[] {
    return Object.keys(this.instances).filter((instance) => !this.firstUsers.has(instance));
  }

  /** Without those that only `forRoot({ defaults })` has, which serves other apps too. */
  unusedPaths(config: LoadedConfig): string[] {
    const paths = this.unused().map((instance) => `${this.path}.${instance}`);
    return paths.filter((path) => !isOnlyInDefaults(config, path));
  }

  /** A profile that spells an instance in another way was meant to change it, and would be passed over. */
  refuseSecondSpellings(): void {
    for (const [used, user] of this.firstUsers) {
      const unused = this.spellingsOf(used).find((spelling) => !this.firstUsers.has(spelling));
      if (unused !== undefined) throw this.ambiguity(used, unused, user);
    }
  }

  private spellingsOf(name: string): string[] {
    return this.byPlainName.get(plainName(name)) ?? [];
  }

  private ambiguity(one: string, other: string, name: string): Error {
    return new Error(`${this.path} has ${one} and ${other}, which both fit "${name}". Keep one.`);
  }
}
