import type { DynamicModule } from '@nestjs/common';

/** What one feature adds to the module. Its providers do nothing until the config turns it on. */
export type Feature = Pick<DynamicModule, 'imports' | 'providers' | 'exports'>;
