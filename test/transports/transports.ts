// A bank on each transport, with a real client for it. `call(name)` gives a handler's reply, or throws its error.
import { once } from 'node:events';
import { Controller, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { ClientProxyFactory, GrpcMethod, MessagePattern, Transport } from '@nestjs/microservices';
import { WsAdapter } from '@nestjs/platform-ws';
import { SubscribeMessage, WebSocketGateway } from '@nestjs/websockets';
import { ResilienceModule } from 'nestjs-resilience-starter';
import { firstValueFrom } from 'rxjs';
import { io } from 'socket.io-client';
import { WebSocket } from 'ws';
import { bootApp, captureLogs } from '../support/boot.js';
import { afterTest } from '../support/cleanup.js';
import { freePort } from '../support/servers.mjs';
import { bankClass, Ledger, POLICIES } from './bank.js';

export const tcpAt = (port): any => ({ transport: Transport.TCP, options: { host: '127.0.0.1', port } });
export const redisAt = (port): any => ({ transport: Transport.REDIS, options: { host: '127.0.0.1', port } });
export const grpcAt = (port): any => ({
  transport: Transport.GRPC,
  options: {
    url: `127.0.0.1:${port}`,
    package: 'bank',
    protoPath: 'test/transports/fixtures/bank.proto',
    channelOptions: { 'grpc.enable_http_proxy': 0 },
  },
});

/** A microservice with no HTTP server, or with `hybrid` one that is connected to an HTTP app. */
export async function bootService(address, { hybrid = false, config = {}, controllers, providers = [] }: any) {
  const parts = { controllers, providers: [Ledger, ...providers] };
  const settings = { ...POLICIES, ...config };
  const setup = (app) => {
    app.connectMicroservice(address);
    return app.startAllMicroservices();
  };
  const booted = hybrid
    ? await bootApp({ ...parts, config: settings, setup })
    : await bootAlone(address, parts, settings);
  return { ...booted, ledger: ledgerOf(booted.app) };
}

async function bootAlone(address, parts, config) {
  @Module({ imports: [ResilienceModule.forRoot({ config })], ...parts })
  class ServiceModule {}

  const { logs, logger } = captureLogs();
  const app: any = await NestFactory.createMicroservice(ServiceModule, { ...address, logger, abortOnError: false });
  await app.listen();
  afterTest(() => app.close());
  return { app, logs, url: '' };
}

function ledgerOf(app): Ledger {
  const ledger = app.get(Ledger);
  afterTest(() => ledger.openGate());
  return ledger;
}

export function connect(address) {
  const client: any = ClientProxyFactory.create(address);
  afterTest(() => client.close());
  const send = (name) =>
    address.transport === Transport.GRPC ? client.getService('Bank')[name]({}) : client.send(name, {});
  return { client, call: (name) => firstValueFrom<any>(send(name)) };
}

export const messageBank = () => bankClass(Controller(), MessagePattern);
export const grpcBank = () => bankClass(Controller(), (name) => GrpcMethod('Bank', name));

async function serveOn(address, bank, options) {
  return { ...(await bootService(address, { controllers: [bank], ...options })), ...connect(address) };
}

export const overTcp = async (options?) => serveOn(tcpAt(await freePort()), messageBank(), options);
export const overGrpc = async (options?) => serveOn(grpcAt(await freePort()), grpcBank(), options);
export const overRedis = (port, options?) => serveOn(redisAt(port), messageBank(), options);

async function bootGateway({ config = {}, setup }: any) {
  const providers = [Ledger, bankClass(WebSocketGateway(), SubscribeMessage)];
  const booted = await bootApp({ config: { ...POLICIES, ...config }, providers, setup });
  return { ...booted, ledger: ledgerOf(booted.app) };
}

export async function overSocketIo({ transport = 'websocket', ...options }: any = {}) {
  const booted = await bootGateway(options);
  const socket = io(booted.url, { transports: [transport], reconnection: false });
  afterTest(() => socket.close());
  await once(socket as any, 'connect');
  const call = (name) => new Promise((resolve, reject) => socket.once('exception', reject).emit(name, {}, resolve));
  return { ...booted, call, client: socket };
}

export async function overWs(options = {}) {
  const booted = await bootGateway({ ...options, setup: (app) => app.useWebSocketAdapter(new WsAdapter(app)) });
  const socket = new WebSocket(booted.url.replace('http', 'ws'));
  afterTest(() => socket.terminate());
  await once(socket, 'open');
  async function call(name) {
    socket.send(JSON.stringify({ event: name, data: {} }));
    const [text] = await once(socket, 'message');
    const message = JSON.parse(text);
    return message.event === 'exception' ? Promise.reject(message.data) : message;
  }
  return { ...booted, call, client: socket };
}

/** The error that a call ends with. */
export const failureOf = (call: Promise<unknown>): Promise<any> =>
  call.then(
    () => Promise.reject(new Error('The call succeeded')),
    (error) => error,
  );
