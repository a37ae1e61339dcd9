import { readFile } from 'node:fs/promises';
import type { ServerResponse } from 'node:http';
import { join } from 'node:path';
import { ExpressAdapter } from '@bull-board/express';

const MAIN_STYLES = /^\/static\/(css\/main\.\w+\.css)$/;
const MESSAGES = /^\/static\/(locales\/en-US\/messages\.json)$/;

/** bull-board has no setting for these, and its buttons have no names: Duplicate and Update Data come before Clean. */
const HIDE_WHAT_IS_REFUSED = `
  [class^='jobActions-'] > li:is(:nth-last-child(2), :nth-last-child(3)),
  [role='menu']:has([class*='danger-']) > [role='menuitem']:first-of-type,
  [class^='actionsCell-'] > button { display: none }`;

/** In place of texts that would not be true here. */
const OWN_MESSAGES = {
  'QUEUE.ACTIONS.CONFIRM.EMPTY_QUEUE': 'Remove every waiting and delayed job of this lane? They will never run.',
  'QUEUE.ACTIONS.CONFIRM.CLEAN_ALL': 'Remove all {{status}} jobs of this lane? Their ids can then be enqueued again.',
  'QUEUE.ACTIONS.CONFIRM.OBLITERATE_QUEUE':
    'Remove every job of this lane, whatever its state? It must be paused first.',
  'QUEUE.ACTIONS.TOAST.RETRY_DONE': 'The {{status}} jobs were requeued',
  'QUEUE.ACTIONS.TOAST.RETRY_QUEUES_DONE': 'The failed jobs were requeued, other than the uncertain ones',
  'QUEUE.ACTIONS.TOAST.RETRY_SKIPPED':
    'Left {{count}} that may have had their effect. Check each, and retry it by itself.',
  'SCHEDULERS.COLUMNS.LAST_RUN': 'Last success',
  'ERRORS.FORBIDDEN': 'Nothing was changed',
};

type FileRequest = { params: { 0: string } };

/** Serves bull-board's page with our changes to its styles and its texts. */
export class AdaptedServer extends ExpressAdapter {
  override setStaticPath(route: string, folder: string): ExpressAdapter {
    this.adapt(MAIN_STYLES, folder, 'text/css', (styles) => styles + HIDE_WHAT_IS_REFUSED);
    this.adapt(MESSAGES, folder, 'application/json', withOwnMessages);
    return super.setStaticPath(route, folder);
  }

  private adapt(route: RegExp, folder: string, type: string, change: (text: string) => string): void {
    this.getRouter().get(route, ({ params }: FileRequest, response: ServerResponse, next: () => void) => {
      const send = (text: string): unknown => response.setHeader('Content-Type', `${type}; charset=utf-8`).end(text);
      readFile(join(folder, params[0]), 'utf8')
        .then(change)
        .then(send, () => next());
    });
  }
}

function withOwnMessages(json: string): string {
  const messages = JSON.parse(json);
  for (const [path, text] of Object.entries(OWN_MESSAGES)) {
    const keys = path.split('.');
    const last = keys.pop()!;
    keys.reduce((group, key) => (group[key] ??= {}), messages)[last] = text;
  }
  return JSON.stringify(messages);
}
