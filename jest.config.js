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
  // Tests that start real servers and processes need the time; the others never come near it.
  testTimeout: 60_000,
  // More than a small machine has cores, since those tests spend most of their time waiting.
  maxWorkers: 4,
  testSequencer: './test/support/sequencer.mjs',
  workerIdleMemoryLimit: '1500MB',
  collectCoverageFrom: ['libs/resilience/src/**/*.{ts,cts}', '!**/*.spec.ts'],
  coverageReporters: ['text-summary', 'lcov'],
  coverageThreshold: { global: { lines: 95, branches: 90 } },
};
