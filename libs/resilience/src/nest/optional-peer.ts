/** Loads what only one feature needs. `packages` is what to install when it is missing. */
export async function loadOptionalPeer<T>(feature: string, packages: string, load: () => Promise<T>): Promise<T> {
  try {
    return await load();
  } catch (error) {
    const { code } = error as { code?: unknown };
    if (code !== 'ERR_MODULE_NOT_FOUND' && code !== 'MODULE_NOT_FOUND') throw error;
    throw new Error(`${feature} needs a package that is not installed. Run: npm install ${packages}`, { cause: error });
  }
}
