import { fileURLToPath } from 'node:url';
import { Logger } from '@nestjs/common';
import { ConfigService } from '@nestjs/config';
import { NestFactory } from '@nestjs/core';
import type { NestExpressApplication } from '@nestjs/platform-express';
import { AppModule } from './app.module.js';

const app = await NestFactory.create<NestExpressApplication>(AppModule);
app.useStaticAssets(fileURLToPath(new URL('../public', import.meta.url)));
app.enableShutdownHooks();

const config = app.get(ConfigService);
await app.listen(Number(config.getOrThrow('app.port')), config.getOrThrow<string>('app.host'));
Logger.log(`The clinic listens on ${await app.getUrl()}`, 'Clinic');
