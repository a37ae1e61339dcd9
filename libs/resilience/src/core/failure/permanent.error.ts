/** Extend this for failures that no retry can mend, such as a bad phone number. */
export class PermanentError extends Error {
  /** The mark that `classify` reads, since `instanceof` fails across two copies of a package. */
  declare readonly permanent: true;

  constructor(message?: string, options?: { cause?: unknown }) {
    super(message, options);
    this.name = new.target.name;
  }
}
Object.defineProperty(PermanentError.prototype, 'permanent', { value: true });
