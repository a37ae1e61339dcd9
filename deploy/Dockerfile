# From the repository's root: docker build -f deploy/Dockerfile -t clinic:0.1.0 .
FROM node:24-slim AS build
WORKDIR /build
COPY package.json package-lock.json .npmrc ./
RUN npm ci --ignore-scripts --no-audit --no-fund
COPY . .
RUN npm run build
RUN node deploy/runtime-packages.mjs && npm prune --ignore-scripts --no-audit --no-fund

FROM node:24-slim
WORKDIR /app
COPY --from=build /build/package.json ./
COPY --from=build /build/node_modules node_modules
COPY --from=build /build/dist dist
COPY --from=build /build/apps/clinic/application.yaml apps/clinic/
COPY --from=build /build/apps/clinic/public apps/clinic/public
COPY --from=build /build/apps/clinic/dist apps/clinic/dist
ENV NODE_ENV=production HOST=0.0.0.0
USER 1000
EXPOSE 3000
# Not through npm: SIGTERM must reach Node itself.
CMD ["node", "apps/clinic/dist/main.js"]
