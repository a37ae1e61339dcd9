// For the image's build only: rewrites package.json to list what the clinic needs at run time.
// The file describes the library, so those packages are peers or for development, and `npm prune` would remove them.
import { readFileSync, writeFileSync } from 'node:fs';

const FOR_THE_CLINIC = ['@nestjs/config', '@nestjs/platform-express', 'libphonenumber-js', 'valibot'];
const FOR_ITS_JOBS = ['bullmq', 'pg'];

const { devDependencies, peerDependencies, ...manifest } = JSON.parse(readFileSync('package.json', 'utf8'));
for (const name of [...Object.keys(peerDependencies), ...FOR_THE_CLINIC, ...FOR_ITS_JOBS]) {
  manifest.dependencies[name] = devDependencies[name];
}
writeFileSync('package.json', JSON.stringify(manifest, null, 2));
