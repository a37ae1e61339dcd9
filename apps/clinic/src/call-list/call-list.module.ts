import { Module } from '@nestjs/common';
import { DatabaseModule } from '../database/database.module.js';
import { CallListController } from './call-list.controller.js';
import { CallListService } from './call-list.service.js';

@Module({ imports: [DatabaseModule], controllers: [CallListController], providers: [CallListService] })
export class CallListModule {}
