/** Whether the app has finished starting, which is when the last of its `onApplicationBootstrap` hooks has run. */
export class Startup {
  isFinished = false;
  /** These run before any hook of the app's. */
  readonly firstSteps: (() => Promise<void>)[] = [];
  private resolveFinished!: () => void;
  /** Never settles in an app whose start fails. */
  readonly finished = new Promise<void>((resolve) => {
    this.resolveFinished = resolve;
  });

  finish(): void {
    this.isFinished = true;
    this.resolveFinished();
  }
}
