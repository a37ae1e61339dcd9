// For the image's build only: rewrites package.json to list what the clinic needs at run time.
// The file describes the library, so those packages are peers there, and `npm prune` would remove them.
import { readFileSync, writeFileSync } from 'node:fs';

const UNUSED_WITH_POSTGRES = ['@electric-sql/pglite', 'ioredis'];

const { devDependencies, peerDependencies, ...manifest } = JSON.parse(readFileSync('package.json', 'utf8'));
for (const name of [...Object.keys(peerDependencies), '@nestjs/platform-express']) {
  if (!UNUSED_WITH_POSTGRES.includes(name)) manifest.dependencies[name] = devDependencies[name];
}
writeFileSync('package.json', JSON.stringify(manifest, null, 2));
