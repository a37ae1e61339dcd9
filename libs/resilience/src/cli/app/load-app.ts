import { existsSync, readFileSync, statSync } from 'node:fs';
import { pathToFileURL } from 'node:url';
import type { Type } from '@nestjs/common';
import { ModuleRef, ModulesContainer, NestFactory } from '@nestjs/core';
import { refuse, ResilienceConfigError } from '../../config/config.error.js';
import { maskCredentials } from '../../config/secrets.js';
import { ResilienceModule } from '../../resilience.module.js';
import { PreviewApp } from './preview-app.js';

const NAME_THE_MODULE = "Name the built file of the app's root module, as in dist/app.module.js.";

/** In its preview mode Nest resolves the modules, but makes no provider and calls no hook, so nothing connects. */
export async function loadApp(file: string): Promise<PreviewApp> {
  if (!existsSync(file) || !statSync(file).isFile()) refuse(file || '""', `is not a file. ${NAME_THE_MODULE}`);
  if (/NestFactory\.create/.test(readFileSync(file, 'utf8'))) refuse(file, `would start the app. ${NAME_THE_MODULE}`);

  const app = await preview(file).catch((error: unknown) => {
    if (error instanceof ResilienceConfigError) throw error;
    const [reason] = String(error).split('\n');
    const advice = /\.[cm]?ts$/.test(file) ? ` ${NAME_THE_MODULE}` : '';
    return refuse(file, `cannot be loaded: ${maskCredentials(reason!)}${advice}`);
  });
  const modules = app.get(ModulesContainer, { strict: false });
  if (![...modules.values()].some(({ metatype }) => metatype === ResilienceModule)) {
    refuse(file, 'does not import ResilienceModule, or has it from another copy of this package.');
  }
  return new PreviewApp(file, app);
}

async function preview(file: string): Promise<ModuleRef> {
  const root = rootModuleIn(await import(pathToFileURL(file).href));
  if (!root) refuse(file, `must export one module, or an AppModule. ${NAME_THE_MODULE}`);
  const app = await NestFactory.createApplicationContext(root, { preview: true, abortOnError: false, logger: false });
  return app.get(ModuleRef);
}

/** A CommonJS file's exports are under `default`. */
function rootModuleIn(namespace: { default?: object }): Type | undefined {
  const exported: Record<string, unknown> = { ...namespace.default, ...namespace };
  const isModule = (value: unknown): value is Type =>
    typeof value === 'function' && Reflect.hasMetadata('imports', value);
  if (isModule(exported.AppModule)) return exported.AppModule;
  const [only, another] = new Set(Object.values(exported).filter(isModule));
  return another ? undefined : only;
}
