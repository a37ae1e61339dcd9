/** A fixed amount of computation. A loop that watched the clock would do less on a busy machine. */
export function compute(rounds) {
  let state = 1;
  for (let round = 0; round < rounds; round++) state = Math.imul(state, 48_271) ^ (state >>> 7);
  return state;
}

/** How many rounds take a millisecond here, at best. */
export function roundsPerMs() {
  const rounds = 1_000_000;
  const times = Array.from({ length: 50 }, () => {
    const start = performance.now();
    compute(rounds);
    return performance.now() - start;
  });
  return Math.round(rounds / Math.min(...times));
}
