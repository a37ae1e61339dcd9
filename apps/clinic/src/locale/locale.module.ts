import { Global, Module } from '@nestjs/common';
import { Locale } from './locale.js';

@Global()
@Module({ providers: [Locale], exports: [Locale] })
export class LocaleModule {}
