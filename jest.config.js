export default {
  roots: ['<rootDir>/libs', '<rootDir>/apps', '<rootDir>/test'],
  testMatch: ['**/*.spec.ts'],
  testPathIgnorePatterns: ['/node_modules/', '/fixtures/'],
  modulePathIgnorePatterns: ['/fixtures/.*/package.json'],
  extensionsToTreatAsEsm: ['.ts'],
  transform: { '\\.c?ts$': ['ts-jest', { useESM: true, tsconfig: 'test/tsconfig.json' }] },
  moduleNameMapper: {
    '^nestjs-resilience-starter$': '<rootDir>/libs/resilience/src/index.ts',
    '^nestjs-resilience-starter/(core|jobs|testing)$': '<rootDir>/libs/resilience/src/$1/index.ts',
    '^(\\.{1,2}/.*)\\.js$': ['$1.js', '$1.ts'],
    '^(\\.{1,2}/.*)\\.cjs$': ['$1.cjs', '$1.cts'],
    // Fastify's middleware requires an ESM-only release, which jest cannot do before Node 24. Express's serves too.
    '^path-to-regexp$': '<rootDir>/node_modules/path-to-regexp/dist/index.js',
  },
  // Enough to start real servers. A file that waits on processes, leases or backlogs sets a longer one.
  testTimeout: 60_000,
  // One more than a small machine has cores: those tests wait much, but their leases keep real time.
  maxWorkers: 3,
  testSequencer: './test/support/sequencer.mjs',
  workerIdleMemoryLimit: '1500MB',
  collectCoverageFrom: ['libs/resilience/src/**/*.{ts,cts}', '!**/*.spec.ts'],
  coverageReporters: ['text-summary', 'lcov'],
  coverageThreshold: { global: { lines: 95, branches: 90 } },
};
