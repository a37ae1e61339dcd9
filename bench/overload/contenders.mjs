export const OURS = 'load-shedding';
export const UNPROTECTED = 'none';

/** Each app imports the library for its probes. `setup` adds a peer, which also guards those. */
export const CONTENDERS = {
  [UNPROTECTED]: { adapters: ['express', 'fastify'] },
  'overload-protection': {
    adapters: ['express', 'fastify'],
    async setup(app, adapter) {
      const { default: protection } = await import('overload-protection');
      const protect = protection('express', { production: true });
      if (adapter === 'express') return void app.use(protect);
      const fastify = app.getHttpAdapter().getInstance();
      fastify.addHook('onRequest', (request, reply, done) => protect(request.raw, reply.raw, done));
    },
  },
  'under-pressure': {
    adapters: ['fastify'],
    async setup(app) {
      // It has no default limit. This is overload-protection's, looked at ten times a second.
      await app.register(import('@fastify/under-pressure'), { maxEventLoopDelay: 42, sampleInterval: 100 });
    },
  },
  [OURS]: { adapters: ['express', 'fastify'], config: { loadShedding: { enabled: true } } },
};
