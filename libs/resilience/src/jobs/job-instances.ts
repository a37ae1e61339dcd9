import { InstanceNames } from '../config/instance-names.js';

const INSTANCES = 'resilience.jobs.instances';

/** The config's settings for each type of job. */
export class JobInstances {
  private readonly names: InstanceNames;

  constructor(private readonly instances: Readonly<Record<string, object>> = {}) {
    this.names = new InstanceNames(INSTANCES, instances);
  }

  /** Two types are two jobs, so an `idempotent: true` that was meant for one must not reach the other. */
  settingsOf(type: string): object | undefined {
    const instance = this.names.use(type);
    if (instance === undefined) return undefined;

    const firstType = this.names.firstUserOf(instance);
    if (firstType !== type) {
      throw new Error(
        `The job types "${firstType}" and "${type}" both fit ${INSTANCES}.${instance}. ` +
          'Give each an instance that is spelled as its type is.',
      );
    }
    return this.instances[instance];
  }

  /** Call it once the app's jobs are known. */
  refuseSecondSpellings(): void {
    this.names.refuseSecondSpellings();
  }
}
