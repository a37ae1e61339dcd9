import { text } from '../../core/options/rules.js';
import { list, section, setting } from '../schema.js';
import { textLike } from './rules.js';

const methodAndPath = textLike('a method and a path, such as GET /reports/:id', /^[a-z]+\s+\S+$/i);

const route = section(
  'One endpoint.',
  {
    match: setting(methodAndPath, 'The method and the declared path, without prefix or version.', { required: true }),
    retry: setting(text, 'The name of a retry instance. For GET and HEAD only.'),
    concurrencyLimit: setting(text, 'The name of a concurrency limit instance.'),
  },
  {
    check({ match, retry, concurrencyLimit }) {
      if (!retry && !concurrencyLimit) return 'protects nothing. Give it a retry or a concurrency-limit.';
      const isSafeToRepeat = /^(GET|HEAD)\s/i.test(match);
      if (retry && !isSafeToRepeat) return `(${match}) cannot have a retry: only GET and HEAD are safe to run twice.`;
      return undefined;
    },
  },
);

export const routesSection = list('Protects endpoints with no change to their code.', route);
