import { isSameName } from './spelling.js';

/**
 * Matches the names that an app uses to the `instances` of one section. A variable cannot spell `Payments.charge`,
 * so case and punctuation count only between instances that differ in nothing else.
 */
export class InstanceNames {
  private readonly written: string[];
  /** The name that first asked for each instance. */
  private readonly firstUsers = new Map<string, string>();

  /** `path` is for messages, as in `resilience.http.instances`. */
  constructor(
    private readonly path: string,
    instances: object,
  ) {
    this.written = Object.keys(instances);
  }

  /** The instance that configures `name`, as the config spells it. */
  find(name: string): string | undefined {
    if (this.written.includes(name)) return name;
    const fitting = this.written.filter((instance) => isSameName(instance, name));
    if (fitting.length > 1) throw this.ambiguity(fitting[0]!, fitting[1]!, name);
    return fitting[0];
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
    return this.written.filter((instance) => !this.firstUsers.has(instance));
  }

  /** A profile that spells an instance in another way was meant to change it, and would be passed over. */
  refuseSecondSpellings(): void {
    for (const unused of this.unused()) {
      for (const [used, user] of this.firstUsers) {
        if (isSameName(used, unused)) throw this.ambiguity(used, unused, user);
      }
    }
  }

  private ambiguity(one: string, other: string, name: string): Error {
    return new Error(`${this.path} has ${one} and ${other}, which both fit "${name}". Keep one.`);
  }
}
