/** Loads what only one feature needs. `packages` is what to install when it is missing. */
export async function loadOptionalPeer<T>(feature: string, packages: string, load: () => Promise<T>): Promise<T> {
  try {
    return await load();
  } catch (error) {
    if (!isModuleNotFound(error)) throw error;
    throw new Error(`${feature} needs a package that is not installed. Run: npm install ${packages}`, { cause: error });
  }
}

export function isModuleNotFound(error: unknown): boolean {
  const { code } = error as { code?: unknown };
  return code === 'ERR_MODULE_NOT_FOUND' || code === 'MODULE_NOT_FOUND';
}
