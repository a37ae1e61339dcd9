import { text } from '../../core/options/rules.js';
import { list, section, setting } from '../schema.js';
import { textLike } from './rules.js';

const methodAndPath = textLike(
  'a method and a path, such as GET /reports/:id',
  /^(GET|HEAD|POST|PUT|PATCH|DELETE|OPTIONS|SEARCH|ALL)\s+\S+$/i,
);

export const routesSection = list(
  'Protects endpoints with no change to their code.',
  section(
    'One endpoint.',
    {
      match: setting(methodAndPath, 'The method and the declared path, without prefix or version.', {
        required: true,
      }),
      retry: setting(text, 'The name of a retry instance. For GET and HEAD only.'),
      concurrencyLimit: setting(text, 'The name of a concurrency limit instance.'),
    },
    {
      check({ match, retry, concurrencyLimit }) {
        if (!retry)
          return concurrencyLimit ? undefined : 'protects nothing. Add a retry or concurrency-limit.';
        const isSafe = /^(GET|HEAD)\s/i.test(match);
        return isSafe
          ? undefined
          : `(${match}) cannot have a retry: only GET and HEAD are safe to run twice.`;
      },
    },
  ),
);
