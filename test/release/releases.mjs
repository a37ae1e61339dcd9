import { readdirSync } from 'node:fs';

/** The versions that `pin.mjs` has pinned. */
export const RELEASES = readdirSync('test/release').filter((name) => /^\d+\.\d+\.\d+$/.test(name));
