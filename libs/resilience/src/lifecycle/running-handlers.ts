/** One app's message handlers and GraphQL resolvers that are running, so that its shutdown can wait for them. */
export class RunningHandlers {
  private readonly runs = new Set<object>();
  /** Whether any handler has run, which shows that something sends this app traffic. */
  hasServed = false;

  get count(): number {
    return this.runs.size;
  }

  /** Notes that a handler has begun. Returns the function to call when it has ended. */
  begin(): () => void {
    const run = {};
    this.hasServed = true;
    this.runs.add(run);
    return () => void this.runs.delete(run);
  }

  /** Returns a test of whether any of the handlers that run now is still running. */
  watchCurrent(): () => boolean {
    const current = [...this.runs];
    return () => current.some((run) => this.runs.has(run));
  }
}
